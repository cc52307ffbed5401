//go:build slow

package upgrade

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

// ticks is how many seconds the programs last, which is far longer than the upgrade.
const ticks = 60

func (u upgrade) guestsRunOn(t *testing.T) {
	ctx := t.Context()
	u.release.use(t)
	server := rig.NewServer(t).Start()
	client := rig.Client(t, server.ClientFile())
	host := newHost(t, server, client)

	counting := fmt.Sprintf("for i in $(seq %d); do echo $i; sleep 1; done", ticks)
	deadline := time.Now().Add(10 * time.Minute)
	single := accept(t, client, api.JobSpec{Command: sh(counting), Deadline: deadline, Work: 30, Retries: new(0)})
	staged := accept(t, client, api.JobSpec{Deadline: deadline, Work: 30, Retries: new(0), Stages: []api.Stage{
		{Name: "before", Command: sh("echo before >out"), Outputs: []string{"out"}},
		{Name: "during", Follows: []string{"before"}, Command: sh(counting + "; (cat before/out; echo during) >out"), Outputs: []string{"out"}},
		{Name: "after", Follows: []string{"during"}, Command: sh("cat during/out; echo after")},
	}})
	booked, err := client.CreateLease(ctx, "", api.LeaseSpec{Terms: api.Terms{Rate: 0.2}, End: deadline})
	if err != nil || !booked.Accepted {
		t.Fatalf("the lease is not accepted: %+v, %v", booked, err)
	}
	lease := booked.Lease.ID
	for _, id := range []api.JobID{single, staged + ".1", lease} {
		until(t, client, id, api.Running)
	}
	rig.Until(t, "the first stage's guest has gone", func() bool { return len(host.guests()) == 3 })
	guests := host.guests()
	typeOnConsole(t, client, lease, "kept=$((6*7)); echo set-$kept", "set-42")

	u.today.restart(t, server)
	typeOnConsole(t, client, lease, "echo old-agent-$kept", "old-agent-42")
	host.stopAgent()
	host.startAgent()
	typeOnConsole(t, client, lease, "echo new-agent-$kept", "new-agent-42")
	if now := host.guests(); !slices.Equal(now, guests) {
		t.Errorf("the guests were the processes %v, and are %v", guests, now)
	}

	var counted strings.Builder
	for i := range ticks {
		fmt.Fprintln(&counted, i+1)
	}
	for id, want := range map[api.JobID]string{single: counted.String(), staged + ".1": counted.String(), staged + ".2": "before\nduring\nafter\n"} {
		job := until(t, client, id, api.Succeeded)
		var log strings.Builder
		_, err := client.Log(ctx, id, 1, api.Stdout, 0, &log)
		if err != nil || log.String() != want || job.Attempts != 1 {
			t.Errorf("want one attempt that printed %q, got %q, %v: %+v", want, &log, err, job)
		}
	}
	for _, id := range []api.JobID{single, staged} {
		if job := until(t, client, id, api.Succeeded); !*job.OnTime {
			t.Errorf("it is late: %+v", job)
		}
	}
	_, err = client.EndLease(ctx, lease)
	check(t, err)
	if ended := until(t, client, lease, api.Succeeded); ended.Attempts != 1 {
		t.Errorf("the lease has had %d guests", ended.Attempts)
	}
}

func sh(script string) []string { return []string{"sh", "-c", script} }

func accept(t *testing.T, client *api.Client, spec api.JobSpec) api.JobID {
	t.Helper()
	answer, err := client.Submit(t.Context(), "", spec)
	if err != nil || !answer.Accepted {
		t.Fatalf("the job is not accepted: %+v, %v", answer, err)
	}
	return answer.Job.ID
}

// until waits for a job, a task or a lease to be in a state, and fails if it ends otherwise.
func until(t *testing.T, client *api.Client, id api.JobID, state api.State) (job api.Job) {
	t.Helper()
	rig.Until(t, fmt.Sprint(id, " is ", state), func() bool {
		var err error
		job, err = client.Job(t.Context(), id)
		if err != nil || job.State.Final() && job.State != state {
			t.Fatalf("waiting until %s is %s: %+v, %v", id, state, job, err)
		}
		return job.State == state
	})
	return job
}

// typeOnConsole types a line on a lease's console until that shows some text.
func typeOnConsole(t *testing.T, client *api.Client, lease api.JobID, line, want string) {
	t.Helper()
	rig.Until(t, "the console shows "+want, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if client.Type(ctx, lease, []byte(line+"\n")) != nil {
			return false
		}
		screen, err := client.Screen(ctx, lease, 0)
		return err == nil && strings.Contains(string(screen.Data), want)
	})
}

// host has an agent that can be stopped and started again. It is removed, with its guests, when the test ends.
type host struct {
	t         *testing.T
	files     *rig.Daemon // never started: it has the data directory, and looks there for what is left behind
	joinToken string
	agent     *exec.Cmd
	name      api.HostID
}

func newHost(t *testing.T, server *rig.Daemon, operator *api.Client) *host {
	h := &host{t: t, files: rig.NewDev(t), joinToken: filepath.Join(server.Dir, "join-token")}
	h.startAgent()
	t.Cleanup(func() {
		if _, err := operator.RemoveHost(context.WithoutCancel(t.Context()), h.name, true); err != nil {
			t.Errorf("removing the host: %v", err)
			_ = h.agent.Process.Kill() // it may have ended
		}
		_ = h.agent.Wait() // it ends with an error, since it has been removed
	})
	return h
}

func (h *host) startAgent() {
	h.t.Helper()
	h.agent = exec.Command(rig.Binary(h.t, "pacer"), "agent", "--json", "--data-dir", filepath.Join(h.files.Dir, "agent"), "--join", h.joinToken)
	h.agent.Stderr, h.agent.WaitDelay = h.t.Output(), time.Second
	stdout, err := h.agent.StdoutPipe()
	check(h.t, err)
	check(h.t, h.agent.Start())
	var machine api.Machine
	check(h.t, json.NewDecoder(stdout).Decode(&machine))
	h.name = api.HostID(machine.Name)
}

func (h *host) stopAgent() {
	h.t.Helper()
	check(h.t, h.agent.Process.Signal(syscall.SIGTERM))
	check(h.t, h.agent.Wait())
}

// guests returns the IDs of its QEMU processes.
func (h *host) guests() (ids []int) {
	for _, guest := range h.files.Guests() {
		ids = append(ids, guest.PID)
	}
	slices.Sort(ids)
	return ids
}
