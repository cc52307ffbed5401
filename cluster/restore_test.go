package cluster_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func restore(t *testing.T, c *clustertest.Cluster, snapshot []byte) (api.Restored, error) {
	return c.RestoreWith(t.Context(), clustertest.Body(string(snapshot)), api.RestoreOptions{Force: true})
}

func snapshotOf(t *testing.T, c *clustertest.Cluster) []byte {
	t.Helper()
	var snapshot bytes.Buffer
	_, err := c.Snapshot(t.Context(), &snapshot)
	check(t, err)
	return snapshot.Bytes()
}

// rebuilt stops a cluster, and returns a new one that has its authority and none of its blobs.
func rebuilt(t *testing.T, old *clustertest.Cluster) *clustertest.Cluster {
	old.Stop()
	return clustertest.Start(t, func(config *cluster.Config) {
		authority, err := os.ReadFile(filepath.Join(old.Dir, "ca.pem"))
		check(t, err)
		check(t, os.WriteFile(filepath.Join(config.Dir, "ca.pem"), authority, 0o600))
	})
}

func TestARestoreUndoesNoResultAndNoRevocation(t *testing.T) {
	t.Parallel()
	servers := clustertest.StartSeveral(t, 3)
	c, host := servers[1], servers[1].AddHost()
	token, err := c.CreateToken(t.Context(), api.Grant{Role: api.RoleOperator})
	check(t, err)
	importImage(t, c, "kept", "an image")
	id, a := c.Accept(most()).ID, host.Next()
	var snapshot bytes.Buffer
	_, err = c.Snapshot(t.Context(), &snapshot)
	check(t, err)

	host.Exit(a, 0)
	c.Accept(most())
	_, err = c.RemoveImage(t.Context(), "kept")
	check(t, err)
	_, err = c.RevokeToken(t.Context(), token.ID)
	check(t, err)
	for _, damaged := range [][]byte{nil, []byte("text"), snapshot.Bytes()[:snapshot.Len()-2]} {
		_, err := restore(t, c, damaged)
		rejected(t, err, http.StatusUnprocessableEntity, "nothing was restored")
	}
	if restored, err := restore(t, c, snapshot.Bytes()); err != nil || restored.Jobs != 1 || restored.Dropped != 1 {
		t.Fatal(restored, err)
	}

	untilReplicasAgree(t, c, 3)
	_, err = holding(t, c, token.Secret).Jobs(t.Context())
	rejected(t, err, http.StatusUnauthorized, "revoked")
	if images, _ := c.Images(t.Context()); len(images) != 1 || c.Show(id).State != api.Succeeded || len(host.Assigned()) > 0 {
		t.Errorf("the images are %v, and the job is %+v", images, c.Show(id))
	}
	c.Accept(most())
	c.Restart()
	untilReplicasAgree(t, c, 3)
}

func TestANewClusterWithTheOldAuthorityAndASnapshotTakesTheHostsBack(t *testing.T) {
	t.Parallel()
	old, host := withHost(t)
	id := old.Accept(most()).ID
	snapshot := snapshotOf(t, old)
	host.FallSilent()

	c := rebuilt(t, old)
	host.SetAddresses(c.Config.Addresses)
	_, err := host.Assignments(t.Context(), agentapi.Assignments{})
	rejected(t, err, http.StatusServiceUnavailable, "waiting for a snapshot")
	_, err = restore(t, c, snapshot)
	check(t, err)
	host.Tell()
	if !host.Next().Begun {
		t.Error("a job that may have run since the snapshot would be started again")
	}
	c.Show(id)
	if later := c.Accept(bestEffort); c.List()[1].ID != later.ID {
		t.Error("a new job is listed before one from the snapshot")
	}
}

func TestARestoreThatCostsAnythingNamesItAndNeedsForce(t *testing.T) {
	t.Parallel()
	c, _ := withHost(t)
	snapshot, since := snapshotOf(t, c), time.Now()
	id := c.Accept(most()).ID
	importImage(t, c, "newer", "an image")

	_, err := c.Restore(t.Context(), clustertest.Body(string(snapshot)))
	rejected(t, err, http.StatusConflict, string(id))
	rejected(t, err, http.StatusConflict, "image newer")
	trial, err := c.RestoreWith(t.Context(), clustertest.Body(string(snapshot)), api.RestoreOptions{DryRun: true})
	check(t, err)
	want := []api.Loss{
		{Kind: api.LossDropped, Tenant: api.DefaultTenant, Job: id, State: api.Queued},
		{Kind: api.LossDropped, Tenant: api.DefaultTenant, Image: "newer"},
	}
	if !slices.Equal(trial.Losses, want) || len(c.List()) != 1 {
		t.Fatalf("a dry run says %+v, and leaves %d jobs", trial, len(c.List()))
	}

	_, err = restore(t, c, snapshot)
	check(t, err)
	entries, err := c.Audit(t.Context(), since)
	check(t, err)
	if last := entries[len(entries)-1]; len(c.List()) != 0 || last.Action != "cluster.restore" || !strings.Contains(last.Target, string(id)) {
		t.Errorf("%d jobs are left, and the audit log ends with %+v", len(c.List()), last)
	}
}

func TestMissingBlobsAreNamedByARestoreAndByWhatReadsThem(t *testing.T) {
	t.Parallel()
	old, host := withHost(t)
	output := old.File("out", "result")
	var ids []api.JobID
	for _, tasks := range []int{1, 2} {
		ids = append(ids, old.Accept(copies(tasks, time.Hour, 1)).ID)
		for range tasks {
			host.End(host.Next(), agentapi.Result{Ending: agentapi.Exited, Logs: host.Logs("printed", ""), Outputs: []api.File{output}})
		}
	}
	snapshot := snapshotOf(t, old)
	host.FallSilent()
	c := rebuilt(t, old)

	_, err := c.Restore(t.Context(), clustertest.Body(string(snapshot)))
	for _, id := range ids {
		rejected(t, err, http.StatusConflict, string(id)+" of tenant default (succeeded) has files that are missing")
	}
	_, err = restore(t, c, snapshot)
	check(t, err)
	for _, id := range ids {
		_, logErr := c.Log(t.Context(), id, 1, api.Stdout, 0, io.Discard)
		for _, err := range []error{logErr, c.Output(t.Context(), id, output, io.Discard)} {
			rejected(t, err, http.StatusNotFound, "missing from the cluster's blob store")
			if strings.Contains(fmt.Sprint(err), c.Dir) {
				t.Errorf("%v shows the server's path", err)
			}
		}
	}
}

func TestATaskWithNoRetryThatMayHaveRunSinceTheSnapshotNeverRuns(t *testing.T) {
	t.Parallel()
	old, host := withHost(t)
	large := bestEffort
	large.Memory = 40 * api.GiB
	old.Accept(large)
	host.Next()
	unplaced, held, repeatable := old.Accept(lastTry(large)), old.Accept(lastTry(mapReduce())), old.Accept(large)
	snapshot := snapshotOf(t, old)
	host.FallSilent()

	c := rebuilt(t, old)
	restored, err := restore(t, c, snapshot)
	check(t, err)
	for id, want := range map[api.JobID]api.State{unplaced.ID: api.Lost, held.ID: api.Lost, repeatable.ID: api.Queued} {
		named := slices.ContainsFunc(restored.Losses, func(l api.Loss) bool { return l.Job == id && l.Kind == api.LossLost })
		if job := c.Show(id); job.State != want || named != (want == api.Lost) {
			t.Errorf("job %s is %s, want %s; the restore said %v", id, job.State, want, restored.Losses)
		}
	}
}

func TestARestoreIsWholeOrAbsentOnEveryServerWhenItsLeaderIsLost(t *testing.T) {
	t.Parallel()
	servers := clustertest.StartSeveral(t, 3)
	leader, other := servers[0], servers[1]
	leader.AddHost()
	const kept = 30
	for range kept { // so that the snapshot takes many entries of the log
		spec := bestEffort
		spec.Env = map[string]string{}
		for len(spec.Env) < 2000 {
			spec.Env[rand.Text()] = rand.Text()
		}
		leader.Accept(spec)
	}
	snapshot := snapshotOf(t, leader)
	leader.Accept(bestEffort)
	applied := func() uint64 {
		status, err := leader.Cluster(t.Context(), false)
		check(t, err)
		return status.Servers[0].Applied
	}
	before := applied()

	var restoring sync.WaitGroup
	direct := holding(t, leader, leader.Config.Token)
	direct.SetAddresses([]string{leader.Address()})
	var begun atomic.Bool
	restoring.Go(func() {
		for !begun.Load() && t.Context().Err() == nil { // an election on a busy machine may turn it away before then
			_, err := direct.RestoreWith(t.Context(), clustertest.Body(string(snapshot)), api.RestoreOptions{Force: true})
			if !errors.Is(err, api.ErrUnavailable) {
				return
			}
		}
	})
	clustertest.Until(t, "the restore has begun", func() bool { return applied() > before+2 })
	begun.Store(true)
	leader.Restart()
	restoring.Wait()

	untilReplicasAgree(t, other, 3)
	jobs, err := api.Retry(t.Context(), clustertest.Patience, func() ([]api.Job, error) { return other.Jobs(t.Context()) })
	if err != nil || len(jobs) != kept && len(jobs) != kept+1 {
		t.Errorf("there are %d jobs: %v", len(jobs), err)
	}
}
