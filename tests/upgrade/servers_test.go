//go:build slow

package upgrade

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

// newerFormat is in what the release says as it stops.
const newerFormat = "its format is version 4, and this program reads up to 3"

// servers is a cluster with no hosts, and the tenants that it has acknowledged.
type servers struct {
	t       *testing.T
	all     []*rig.Daemon
	client  *api.Client
	tenants []string
}

func (u upgrade) startServers(t *testing.T, n int) *servers {
	u.release.use(t)
	s := &servers{t: t, all: rig.StartCluster(t, n)}
	s.client = rig.Client(t, s.all[0].ClientFile())
	s.write()
	return s
}

// write makes a tenant, which takes no host.
func (s *servers) write() {
	s.t.Helper()
	name := fmt.Sprint("tenant-", len(s.tenants))
	_, err := api.Retry(s.t.Context(), time.Minute, func() (api.Tenant, error) { return s.client.SetTenant(s.t.Context(), name, api.Share{}) })
	check(s.t, err)
	s.tenants = append(s.tenants, name)
}

// roles waits until every server is up.
func (s *servers) roles() (leader *rig.Daemon, followers []*rig.Daemon) {
	leader = rig.Leader(s.t, s.all)
	return leader, slices.DeleteFunc(slices.Clone(s.all), func(d *rig.Daemon) bool { return d == leader })
}

func (s *servers) wantNothingLost() {
	s.t.Helper()
	s.write()
	rig.Until(s.t, "every server has the same state", func() bool {
		status, err := s.client.Cluster(s.t.Context(), true)
		return err == nil && !slices.ContainsFunc(status.Servers, func(server api.Server) bool {
			return !server.Reachable || server.Digest != status.Servers[0].Digest
		})
	})
	stored, err := s.client.Tenants(s.t.Context())
	check(s.t, err)
	for _, name := range s.tenants {
		if !slices.ContainsFunc(stored, func(tenant api.Tenant) bool { return tenant.Name == name }) {
			s.t.Errorf("%s is not among %+v", name, stored)
		}
	}
}

func (u upgrade) followersFirst(t *testing.T) {
	s := u.startServers(t, 3)
	leader, followers := s.roles()
	for _, server := range append(followers, leader) {
		u.today.restart(t, server)
		s.roles()
		s.write()
	}
	s.wantNothingLost()
}

func (u upgrade) allAtOnce(t *testing.T) {
	s := u.startServers(t, 3)
	leader, followers := s.roles()
	followers[0].Signal(syscall.SIGTERM) // so that the three have stored different things
	s.write()
	followers[1].Signal(syscall.SIGKILL)
	leader.Signal(syscall.SIGTERM)
	u.today.use(t)
	for _, server := range append(followers, leader) {
		server.Start()
	}
	s.wantNothingLost()
}

// leaderFirst has a new server lead an old one, which is what the documented order avoids.
func (u upgrade) leaderFirst(t *testing.T) {
	s := u.startServers(t, 3)
	first, rest := s.roles()
	u.today.restart(t, first)
	s.roles()
	s.write()

	// The last misses an entry, so it cannot be elected when it is back.
	second, last := rest[0], rest[1]
	u.today.use(t)
	last.Signal(syscall.SIGTERM)
	s.write()
	u.today.restart(t, second)
	s.write()
	u.wantReleaseToRefuse(t, last)

	last.Start()
	s.wantNothingLost()
}

func (u upgrade) noWayBack(t *testing.T) {
	s := u.startServers(t, 1)
	server := s.all[0]
	u.today.restart(t, server)
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGTERM} { // until no old snapshot is left
		s.write()
		server.Signal(signal)
		u.wantReleaseToRefuse(t, server)
		server.Start()
		s.wantNothingLost()
	}
}

func (u upgrade) wantReleaseToRefuse(t *testing.T, server *rig.Daemon) {
	t.Helper()
	said, err := exec.Command("timeout", "2m", string(u.release)+"/pacer", "server", "--data-dir", server.Dir).CombinedOutput()
	t.Logf("%s", said)
	if err == nil || !strings.Contains(string(said), newerFormat) {
		t.Errorf("the release ended with %v, and said:\n%s", err, said)
	}
}
