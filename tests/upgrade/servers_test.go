//go:build slow

package upgrade

import (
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

// servers is a cluster with no hosts, and the jobs that it has acknowledged.
type servers struct {
	t      *testing.T
	all    []*rig.Daemon
	client *api.Client
	jobs   []api.JobID
}

func (u upgrade) startServers(t *testing.T, n int) *servers {
	u.release.use(t)
	s := &servers{t: t, all: rig.StartCluster(t, n)}
	s.client = rig.Client(t, s.all[0].ClientFile())
	s.submit()
	return s
}

func (s *servers) submit() {
	s.t.Helper()
	key := time.Now().String()
	answer, err := api.Retry(s.t.Context(), time.Minute, func() (api.Answer, error) {
		return s.client.Submit(s.t.Context(), key, api.JobSpec{Command: []string{"true"}})
	})
	if err != nil || !answer.Accepted {
		s.t.Fatalf("the job is not accepted: %+v, %v", answer, err)
	}
	s.jobs = append(s.jobs, answer.Job.ID)
}

// roles waits until every server is up.
func (s *servers) roles() (leader *rig.Daemon, followers []*rig.Daemon) {
	leader = rig.Leader(s.t, s.all)
	return leader, slices.DeleteFunc(slices.Clone(s.all), func(d *rig.Daemon) bool { return d == leader })
}

func (s *servers) wantNothingLost() {
	s.t.Helper()
	s.submit()
	rig.Until(s.t, "every server has the same state", func() bool {
		status, err := s.client.Cluster(s.t.Context(), true)
		return err == nil && !slices.ContainsFunc(status.Servers, func(server api.Server) bool {
			return !server.Reachable || server.Digest != status.Servers[0].Digest
		})
	})
	jobs, err := s.client.Jobs(s.t.Context())
	if err != nil || !slices.EqualFunc(jobs, s.jobs, func(job api.Job, id api.JobID) bool { return job.ID == id }) {
		s.t.Errorf("want the jobs %v, got %+v, %v", s.jobs, jobs, err)
	}
}

func (u upgrade) followersFirst(t *testing.T) {
	s := u.startServers(t, 3)
	leader, followers := s.roles()
	for _, server := range append(followers, leader) {
		u.today.restart(t, server)
		s.roles()
		s.submit()
	}
	s.wantNothingLost()
}

func (u upgrade) allAtOnce(t *testing.T) {
	s := u.startServers(t, 3)
	leader, followers := s.roles()
	followers[0].Signal(syscall.SIGTERM) // so that the three have stored different things
	s.submit()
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
	s.submit()

	// The last misses an entry, so it cannot be elected when it is back.
	second, last := rest[0], rest[1]
	u.today.use(t)
	last.Signal(syscall.SIGTERM)
	s.submit()
	u.today.restart(t, second)
	s.submit()
	u.wantReleaseToRefuse(t, last)

	last.Start()
	s.wantNothingLost()
}

func (u upgrade) noWayBack(t *testing.T) {
	s := u.startServers(t, 1)
	server := s.all[0]
	u.today.restart(t, server)
	for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGTERM} { // until no old snapshot is left
		s.submit()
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
