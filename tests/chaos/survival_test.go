//go:build chaos

package chaos

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/wait"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

// Unlike the rest of the suite, this has real agents and guests. It kills one party at each step of a checkpoint and of a move.

// journey is one job, on its way from host a to host b.
type journey struct {
	*testing.T
	rig.Fleet
	client *api.Client
	id     api.JobID
}

// step is a moment that can be seen from outside. begin sets off what leads to it, unless it comes by itself.
type step struct {
	name    string
	begin   func(journey)
	reached func(journey) bool
}

func (j journey) has(host int, pattern string) bool {
	return len(j.Hosts[host].GuestFiles(pattern)) > 0
}

func (j journey) recordSays(host int, field string) bool {
	records, _ := filepath.Glob(filepath.Join(j.Hosts[host].Dir, "agent/attempts", string(j.id)+"-*/record.json")) // the pattern is valid
	return slices.ContainsFunc(records, func(path string) bool {
		text, _ := os.ReadFile(path) // it may just have gone
		return bytes.Contains(text, []byte(`"`+field+`"`))
	})
}

func (j journey) attempts() []api.Attempt {
	return insist(j.T, func() ([]api.Attempt, error) { return j.client.Attempts(j.Context(), j.id) })
}

func (j journey) checkpointed() bool { return len(j.attempts()[0].Checkpoints) > 0 }

func (j journey) drain() {
	insist(j.T, func() (api.Host, error) { return j.client.DrainHost(j.Context(), "a") })
}

func (j journey) loseA() {
	rig.Until(j, "there is a checkpoint", j.checkpointed)
	j.Hosts[0].PowerOff()
}

var steps = []step{
	{"saving memory", nil, func(j journey) bool { return j.has(0, "memory") }},
	{"storing a checkpoint", nil, func(j journey) bool { return j.has(0, "*.writes") }},
	{"merging after a checkpoint", nil, journey.checkpointed},
	{"restoring", journey.loseA, func(j journey) bool { return j.has(1, "memory") }},
	{"meeting", journey.drain, func(j journey) bool { return j.has(1, "scratch") }},
	{"copying", journey.drain, func(j journey) bool { return j.has(1, "move/memory.sock") }},
	{"handing over", journey.drain, func(j journey) bool { return j.recordSays(0, "handed_over") || j.recordSays(1, "arrival") }},
	{"taking over", journey.drain, func(j journey) bool { return j.recordSays(1, "launched") }},
}

// victims each kill something. All that they kill is started again soon after.
var victims = []struct {
	name string
	kill func(j journey, leader *rig.Daemon)
}{
	{"the first host", func(j journey, _ *rig.Daemon) { j.ifRunning(0, (*rig.Daemon).PowerOff) }},
	{"the second host", func(j journey, _ *rig.Daemon) { j.ifRunning(1, (*rig.Daemon).PowerOff) }},
	{"both agents", func(j journey, _ *rig.Daemon) {
		for i := range j.Hosts {
			j.ifRunning(i, func(d *rig.Daemon) { d.Signal(syscall.SIGKILL) })
		}
	}},
	{"the leader", func(_ journey, leader *rig.Daemon) { leader.Signal(syscall.SIGKILL) }},
}

func (j journey) ifRunning(host int, do func(*rig.Daemon)) {
	if j.Hosts[host].Running() {
		do(j.Hosts[host])
	}
}

func TestAGuestSurvivesAKillAtEachStep(t *testing.T) {
	rig.Isolated(t, func(t *testing.T) {
		fleet := rig.StartFleet(t, rig.FleetConfig{Servers: 3, ServerFlags: []string{"--lost-after", "8s"}})
		client := rig.Client(t, fleet.Servers[0].ClientFile())
		for _, at := range steps {
			for _, victim := range victims {
				j, leader := journey{T: t, Fleet: fleet, client: client}, rig.Leader(t, fleet.Servers)
				j.id = j.start(at.begin == nil || at.name == "restoring")
				if at.begin != nil {
					at.begin(j)
				}
				for giveUp := time.Now().Add(patience); !at.reached(j); time.Sleep(2 * time.Millisecond) {
					if time.Now().After(giveUp) {
						t.Fatalf("it never came to %s: %+v", at.name, j.attempts())
					}
				}
				victim.kill(j, leader)
				stopWatching := j.watchForTwoCopies()
				for _, d := range slices.Concat(fleet.Servers, fleet.Hosts) {
					if !d.Running() {
						d.Start()
					}
				}
				outcome := j.judge()
				stopWatching()
				t.Logf("%s, while %s: %s", victim.name, at.name, outcome)
			}
		}
	})
}

const lines = 40

// start returns when a job that counts, in its memory and on its disk, is running on host a.
func (j journey) start(checkpoints bool) api.JobID {
	ctx := j.Context()
	insist(j.T, func() (api.Host, error) { return j.client.ResumeHost(ctx, "a") })
	insist(j.T, func() (api.Host, error) { return j.client.DrainHost(ctx, "b") })
	spec := api.JobSpec{
		Command: []string{"sh", "-c", fmt.Sprintf("for i in $(seq %d); do echo $i; echo $i >>lines; sync; sleep 0.25; done; echo 3 >/proc/sys/vm/drop_caches; cat lines >&2", lines)},
		Memory:  128 * api.MiB, Retries: new(3),
	}
	if checkpoints {
		spec.Checkpoint = api.Checkpointing(api.MinCheckpointInterval)
	}
	key := rand.Text()
	id := insist(j.T, func() (api.Answer, error) { return j.client.Submit(ctx, key, spec) }).Job.ID
	rig.Until(j, "the job runs", func() bool {
		job, err := j.client.Job(ctx, id)
		return err == nil && job.State == api.Running
	})
	insist(j.T, func() (api.Host, error) { return j.client.ResumeHost(ctx, "b") })
	return id
}

// watchForTwoCopies fails if both hosts' guests get vCPU time for three looks in a row. One that is paused gets none.
func (j journey) watchForTwoCopies() (stop func()) {
	ctx, cancel := context.WithCancel(j.Context())
	var watching sync.WaitGroup
	watching.Go(func() {
		var before [2]uint64
		for together := 0; wait.For(ctx, 400*time.Millisecond); {
			now := [2]uint64{vCPUTime(j.Hosts[0]), vCPUTime(j.Hosts[1])}
			together++
			if now[0] <= before[0] || now[1] <= before[1] {
				together = 0
			}
			if together == 3 {
				j.Errorf("job %s runs on both hosts", j.id)
			}
			before = now
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

func vCPUTime(host *rig.Daemon) (nanoseconds uint64) {
	for _, guest := range host.Guests() {
		threads, _ := procfs.AllThreads(guest.PID) // any of these may just have ended
		for _, thread := range threads {
			if name, _ := thread.Comm(); strings.Contains(name, "CPU") {
				scheduled, _ := thread.Schedstat()
				nanoseconds += scheduled.RunningNanoseconds
			}
		}
	}
	return nanoseconds
}

// judge waits for the job, checks what it printed and that it leaves nothing, and says how it went.
func (j journey) judge() string {
	var job api.Job
	rig.Until(j, "the job ends", func() bool {
		job, _ = j.client.Job(j.Context(), j.id) // there may be no leader yet
		return job.State.Final()
	})
	var want strings.Builder
	for i := range lines {
		fmt.Fprintln(&want, i+1)
	}
	for _, stream := range []api.Stream{api.Stdout, api.Stderr} {
		var got bytes.Buffer
		_, err := j.client.Log(j.Context(), j.id, 0, stream, 0, &got)
		if err != nil || job.State != api.Succeeded || got.String() != want.String() {
			j.Errorf("job %s is %s (%s), and its %s is %q: %v", j.id, job.State, job.Reason, stream, &got, err)
		}
	}
	rig.Until(j, "no host has a guest or its files", func() bool {
		return !slices.ContainsFunc(j.Hosts, func(d *rig.Daemon) bool { return len(d.Guests())+len(d.GuestFiles("")) > 0 })
	})
	var story []string
	for _, a := range j.attempts() {
		story = append(story, fmt.Sprintf("from %s, %s", a.Origin(), *a.End))
	}
	return strings.Join(story, "; ")
}
