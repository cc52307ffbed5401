package rig

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/pacer-vm/pacer/api"
)

// NewServer is NewDev for a pacer server.
func NewServer(tb testing.TB, flags ...string) *Daemon {
	d := NewDev(tb, flags...)
	d.command = "server"
	return d
}

// StartCluster returns running servers, each of whose client files names them all.
func StartCluster(tb testing.TB, n int, flags ...string) []*Daemon {
	flags = append(slices.Clone(flags), "--blobs", tb.TempDir())
	servers := []*Daemon{NewServer(tb, flags...).Start()}
	for len(servers) < n {
		servers = append(servers, NewServer(tb, append(slices.Clone(flags), "--join", filepath.Join(servers[0].Dir, "join-token"))...).Start())
	}
	awaitClientFiles(tb, servers)
	return servers
}

func awaitClientFiles(tb testing.TB, servers []*Daemon) {
	for _, server := range servers {
		Until(tb, "a client file names every server", func() bool {
			config, err := api.LoadConfig(server.ClientFile())
			return err == nil && len(config.Addresses) == len(servers)
		})
	}
}

// JoinToken is for further servers and hosts.
func (d *Daemon) JoinToken() string { return d.read("join-token") }

// Leader waits until all the servers are up, and returns the one that leads.
func Leader(tb testing.TB, servers []*Daemon) (leader *Daemon) {
	tb.Helper()
	client := Client(tb, servers[0].ClientFile())
	Until(tb, "the servers are up and have a leader", func() bool {
		status, err := client.Cluster(tb.Context(), false)
		i := slices.IndexFunc(status.Servers, func(s api.Server) bool { return s.Leader })
		if err != nil || i < 0 || slices.ContainsFunc(status.Servers, func(s api.Server) bool { return !s.Reachable }) {
			return false
		}
		leader = servers[slices.IndexFunc(servers, func(d *Daemon) bool { return d.address == status.Servers[i].Address })]
		return true
	})
	return leader
}
