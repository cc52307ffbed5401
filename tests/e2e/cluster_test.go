package e2e

import (
	"bufio"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/join"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

func TestAJobOutlivesTheLeader(t *testing.T) {
	t.Parallel()
	servers := rig.StartCluster(t, 3)
	rig.StartAgent(t, servers[0])
	leader := rig.Leader(t, servers)
	user := newTenant(t, leader) // whose client file has pacer run call it first

	var said strings.Builder
	run := user.command("run --finish at --deadline 75s --work 8s", ticks("30")...)
	run.Stderr = &said
	stdout, err := run.StdoutPipe()
	if err == nil {
		err = run.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	log := bufio.NewReader(stdout)
	first, _ := log.ReadString('\n') // any fault shows in the whole log
	before := user.onlyJob()
	leader.Signal(syscall.SIGKILL)
	rest, _ := io.ReadAll(log)
	if err := run.Wait(); err != nil || first+string(rest) != numbers(30) || before.State.Final() {
		t.Fatalf("pacer run ended with %v, having lost the leader of a job that was %s:\n%s%s%s", err, before.State, first, rest, &said)
	}

	job := user.onlyJob()
	if job.State != api.Succeeded || !*job.OnTime || job.Attempts != 1 {
		t.Errorf("want it on time in one attempt: %+v", job)
	}
	if stored := user.pacer(0, "job logs "+string(job.ID)).stdout; stored != numbers(30) {
		t.Errorf("the stored log is %q", stored)
	}
}

func (t tenant) onlyJob() api.Job {
	t.Helper()
	jobs, err := t.client.Jobs(t.Context())
	if err != nil || len(jobs) != 1 {
		t.Fatalf("want one job: %+v, %v", jobs, err)
	}
	return jobs[0]
}

func TestAFullDiskStopsAServerAndLosesNothing(t *testing.T) {
	t.Parallel()
	rig.Isolated(t, func(t *testing.T) {
		server := rig.NewServer(t)
		if err := os.Mkdir(server.Dir, 0o700); err != nil {
			t.Fatal(err)
		}
		rig.Run(t, "mount", "-t", "tmpfs", "-o", "size=1m", "tiny", server.Dir)
		t.Cleanup(func() { rig.Run(t, "umount", "--lazy", server.Dir) })
		user := newTenant(t, server.Start())
		heartbeat := idleHost(t, server)

		var acknowledged []api.JobID
		for bulky := (api.JobSpec{Command: []string{"echo", strings.Repeat("x", 10_000)}}); heartbeat() == nil; {
			answer, err := user.client.Submit(t.Context(), "", bulky)
			if err != nil {
				break
			}
			if !answer.Accepted {
				t.Fatalf("refused before the disk was full: %s", answer.Reason)
			}
			acknowledged = append(acknowledged, answer.Job.ID)
		}
		if code := server.Wait(); code <= 0 || len(acknowledged) == 0 || strings.Contains(server.Log(), "goroutine ") {
			t.Fatalf("the server ended with code %d after %d jobs", code, len(acknowledged))
		}
		user.wantText(server.Log(), "cannot write to its data directory", "no space left on device", "make room and start it again")

		rig.Run(t, "mount", "-o", "remount,size=64m", server.Dir)
		user = newTenant(t, server.Start())
		jobs, err := user.client.Jobs(t.Context())
		for _, id := range acknowledged {
			if !slices.ContainsFunc(jobs, func(j api.Job) bool { return j.ID == id }) {
				t.Fatalf("job %s is not among the %d that are left of %d: %v", id, len(jobs), len(acknowledged), err)
			}
		}
		if err := heartbeat(); err != nil {
			t.Fatal(err)
		}
		user.detach("", "true")
		server.Signal(syscall.SIGTERM)
	})
}

// idleHost starts nothing. It is there because a cluster with no host refuses every job.
func idleHost(t *testing.T, server *rig.Daemon) (heartbeat func() error) {
	t.Helper()
	token, err := join.Parse(server.JoinToken())
	if err != nil {
		t.Fatal(err)
	}
	identity, err := agentapi.Join(t.Context(), token)
	if err != nil {
		t.Fatal(err)
	}
	host, err := agentapi.NewClient(identity)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(host.Close)
	return func() error {
		_, err := host.Report(t.Context(), agentapi.Report{Machine: api.Machine{CPUs: 1, Capacity: 0.9, Memory: api.GiB}, Delivered: 1})
		return err
	}
}
