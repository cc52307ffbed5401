// Package api holds what Pacer's users see: jobs, hosts and decisions, their
// validation, and the client of the HTTP API.
//
// Of Pacer it imports only its HTTP transport, so a program that only submits jobs
// links neither libvirt nor Raft.
package api
