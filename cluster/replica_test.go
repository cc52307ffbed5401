package cluster_test

import (
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster"
	"github.com/pacer-vm/pacer/internal/clustertest"
	"github.com/pacer-vm/pacer/internal/join"
)

func untilReplicasAgree(t *testing.T, c *clustertest.Cluster, servers int) {
	t.Helper()
	clustertest.Until(t, "every replica is equal", func() bool {
		status, err := c.Cluster(t.Context(), true)
		return err == nil && len(status.Servers) == servers && !slices.ContainsFunc(status.Servers, func(s api.Server) bool {
			return s.Digest == "" || s.Digest != status.Servers[0].Digest || !s.Voter
		})
	})
}

func TestClientsAndHostsCarryOnWithoutTheLeader(t *testing.T) {
	t.Parallel()
	servers := clustertest.StartSeveral(t, 3)
	c, host := servers[0], servers[0].AddHost()
	spec := most()
	spec.Inputs = []api.File{c.File("in", "shared")}
	before, err := c.Submit(t.Context(), "monday", spec)
	check(t, err)
	a := host.Begin()

	c.Stop()
	again, err := api.Retry(t.Context(), clustertest.Patience, func() (api.Answer, error) { return c.Submit(t.Context(), "monday", spec) })
	check(t, err)
	if again.Job.ID != before.Job.ID || fits(t, c, most()) {
		t.Errorf("the new leader says %+v", again)
	}
	c.Accept(due(time.Hour, 1)) // it must not be refused for want of hosts
	check(t, host.Input(t.Context(), a.Job, spec.Inputs[0].Blob, io.Discard))
	host.Exit(a, 0)
	c.Restart()
	untilReplicasAgree(t, c, 3)
	if list := c.List(); len(list) != 2 || list[0].State != api.Succeeded {
		t.Errorf("%+v", list)
	}
}

func TestAMinorityAnswersNothingButItsStatusUntilItIsRecovered(t *testing.T) {
	t.Parallel()
	servers := clustertest.StartSeveral(t, 3)
	c := servers[0]
	c.AddHost()
	id, unsure := c.Accept(most()).ID, c.Accept(lastTry(api.JobSpec{Command: []string{"step"}, Stages: mapReduce().Stages})).ID
	servers[1].Stop()
	_, err := c.RemoveServer(t.Context(), servers[2].Config.Addresses[0])
	rejected(t, err, http.StatusUnprocessableEntity, "too few servers would be up")
	servers[2].Stop()
	_, err = c.Job(t.Context(), id)
	rejected(t, err, http.StatusServiceUnavailable, "no leader")
	if status, err := c.Cluster(t.Context(), false); err != nil || status.Spare() != -1 {
		t.Errorf("%+v, %v", status, err)
	}

	log := clustertest.Settings(t, "").Log
	if _, err := cluster.Recover(c.Dir, log); err == nil || !strings.Contains(err.Error(), "is using it") {
		t.Errorf("while it runs: %v", err)
	}
	c.Stop()
	if left, err := cluster.Recover(c.Dir, log); err != nil || len(left) != 2 {
		t.Fatal(left, err)
	}
	c.Restart()
	if c.Show(id).State != api.Queued || c.Show(unsure).State != api.Lost {
		t.Errorf("a job with a retry is %s, and one whose tasks may have had their only try is %s", c.Show(id).State, c.Show(unsure).State)
	}

	fresh := servers[1]
	fresh.Dir = t.TempDir()
	fresh.Restart()
	untilReplicasAgree(t, c, 2)
}

func TestARemovedLeaderStopsAndLeavesTheClientFile(t *testing.T) {
	t.Parallel()
	servers := clustertest.StartSeveral(t, 3)
	_, err := servers[1].RemoveServer(t.Context(), servers[0].Config.Addresses[0])
	check(t, err)
	if err := servers[0].Failure(); !strings.Contains(err.Error(), "has been removed") {
		t.Error(err)
	}
	clustertest.Until(t, "the client file has two servers", func() bool {
		config, err := api.LoadConfig(servers[1].ClientFile)
		return err == nil && len(config.Addresses) == 2
	})
	untilReplicasAgree(t, servers[1], 2)
}

func TestAServerThatShouldNotJoinIsToldWhy(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	hostsOnly, err := c.CreateToken(t.Context(), api.Grant{Role: api.RoleJoinHost})
	check(t, err)
	guess, err := join.Parse(c.JoinToken)
	check(t, err)
	guess.Secret = "guess"
	for why, token := range map[string]string{
		"does not share a blob store": c.JoinToken, "may not do this": hostsOnly.Secret,
		"is not this cluster's": guess.String(), "cut short": c.JoinToken[:60],
	} {
		config := clustertest.Settings(t, t.TempDir())
		config.Join = token
		failsToStart(t, config, why)
	}
	untilReplicasAgree(t, c, 1)
}

func TestOnlyAServerMaySpeakRaft(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	pair, err := tls.X509KeyPair([]byte(host.Identity.KeyPair), []byte(host.Identity.KeyPair))
	check(t, err)
	for _, shown := range [][]tls.Certificate{nil, {pair}} {
		secure := join.Trust(host.Identity.Pin)
		secure.NextProtos, secure.Certificates = []string{"pacer-raft/1"}, shown
		conn, err := tls.Dial("tcp", c.Config.Addresses[0], secure)
		check(t, err)
		check(t, conn.SetDeadline(time.Now().Add(clustertest.Patience)))
		if _, err := io.ReadAll(conn); err != nil || conn.ConnectionState().NegotiatedProtocol != "pacer-raft/1" {
			t.Errorf("it was not hung up on: %v", err)
		}
		conn.Close()
	}
}

func TestANewClusterLeavesAnothersBlobsAlone(t *testing.T) {
	t.Parallel()
	old := clustertest.Start(t)
	blob, long := old.File("", "an old image"), time.Now().AddDate(0, -1, 0)
	old.Stop()
	store := filepath.Join(old.Dir, "blobs")
	path := filepath.Join(store, "sha256", strings.TrimPrefix(string(blob.Digest), "sha256:"))
	check(t, os.Chtimes(path, long, long))
	config := clustertest.Settings(t, t.TempDir())
	config.Blobs = store
	failsToStart(t, config, "belongs to another cluster")

	check(t, os.RemoveAll(filepath.Join(store, "tenants", "_cluster")))
	c := clustertest.Start(t, func(config *cluster.Config) { config.Blobs, config.Retention = store, 100*time.Millisecond })
	c.File("", "its own")
	clustertest.Until(t, "only the old blob is left", func() bool {
		left, _ := filepath.Glob(filepath.Join(store, "sha256", "*"))
		return slices.Equal(left, []string{path})
	})
}
