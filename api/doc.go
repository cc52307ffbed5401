// Package api holds what Pacer's users see: jobs, hosts and decisions, their
// validation, and the client of the HTTP API.
//
// It imports no other package of Pacer, so a program that only submits jobs
// links neither libvirt nor Raft.
package api
