package state

import (
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

var (
	epoch    = time.Date(2030, 1, 31, 5, 0, 0, 0, time.UTC)
	deadline = epoch.Add(time.Hour)
	hour     = api.Reservation{Start: epoch, End: deadline, Total: 1800, Steps: []api.Step{{From: epoch, Until: deadline, Rate: 0.5}}}
)

// replay is a state with the host "h", and the log that feeds it.
type replay struct {
	*State
	t     *testing.T
	index uint64
}

func newReplay(t *testing.T) *replay {
	r := &replay{State: New(), t: t}
	r.do(Command{Register: &Registration{Host: "h", Machine: api.Machine{CPUs: 2}}})
	return r
}

func (r *replay) try(cmd Command) error {
	r.t.Helper()
	if r.index++; cmd.At.IsZero() {
		cmd.At = epoch.Add(time.Duration(r.index) * time.Second)
	}
	data, err := cmd.Encode()
	if err != nil {
		r.t.Fatal(err)
	}
	return r.Apply(r.index, data)
}

func (r *replay) do(cmd Command) {
	r.t.Helper()
	if err := r.try(cmd); err != nil {
		r.t.Fatal(err)
	}
}

// place returns an up-to-date plan that puts a job on the host.
func (r *replay) place(id api.JobID) *Plan {
	return &Plan{Host: "h", After: r.host().Plans, Assign: id, Reservations: map[api.JobID]api.Reservation{id: hour}}
}

func (r *replay) submit(id api.JobID, retries int) {
	r.t.Helper()
	r.do(Command{Submit: newJob(id, retries), Plan: r.place(id)})
}

func (r *replay) job(id api.JobID) Job {
	r.t.Helper()
	job, found := r.View().Job(id)
	if !found {
		r.t.Fatalf("there is no job %s", id)
	}
	return job
}

func (r *replay) host() Host {
	host, _ := r.View().Host("h")
	return host
}

func newJob(id api.JobID, retries int) *Job {
	spec := api.JobSpec{Command: []string{"forecast"}, Deadline: deadline, Work: 1800, Retries: &retries}.WithDefaults()
	return &Job{Job: api.Job{ID: id, Tenant: "ann", Spec: spec, Deadline: &deadline}, Signature: Signature("ann", spec, nil), Need: spec.Work}
}

func result(id api.JobID, attempt int, ending agentapi.Ending, code int) *agentapi.Result {
	return &agentapi.Result{AttemptID: agentapi.AttemptID{Job: id, Number: attempt}, Ending: ending, ExitCode: code}
}

func started(id api.JobID, attempt int) *Update {
	return &Update{agentapi.AttemptID{Job: id, Number: attempt}, agentapi.Milestones{StartedAt: epoch}}
}

func saved(t *testing.T, v View) string {
	t.Helper()
	var text strings.Builder
	if err := v.Save(&text); err != nil {
		t.Fatal(err)
	}
	return text.String()
}

func TestAViewDoesNotSeeLaterCommands(t *testing.T) {
	r := newReplay(t)
	r.submit("a", 1)
	r.do(Command{Finish: result("a", 1, agentapi.Crashed, 0)})
	view := r.View()
	before := saved(t, view)
	r.do(Command{Plan: r.place("a")})
	r.do(Command{Finish: result("a", 2, agentapi.Exited, 0)})
	if after := saved(t, view); after != before {
		t.Errorf("the view went from\n%s\nto\n%s", before, after)
	}
}

func TestAHostsJobsComeOldestFirst(t *testing.T) {
	r := newReplay(t)
	r.index = 253 // so that the order carries into a second byte
	for _, id := range "dbeac" {
		r.submit(api.JobID(id), 1)
	}
	var got api.JobID
	for job := range r.View().JobsOn("h") {
		got += job.ID
	}
	if got != "dbeac" {
		t.Errorf("got %s", got)
	}
}

func TestOnlyTheCostOfAJobSetsItsSignature(t *testing.T) {
	spec := newJob("a", 1).Spec
	renamed, bigger := spec, spec
	renamed.Name, renamed.Deadline, renamed.Finish, renamed.Retries = "tuesday", deadline.Add(time.Hour), api.FinishAt, new(3)
	bigger.Env = map[string]string{"GRID": "fine"}
	if Signature("ann", renamed, nil) != Signature("ann", spec, nil) {
		t.Error("another name and deadline made it another job")
	}
	if Signature("ann", bigger, nil) == Signature("ann", spec, nil) {
		t.Error("another environment left it the same job")
	}
	if Signature("bob", spec, nil) == Signature("ann", spec, nil) {
		t.Error("two tenants share a history")
	}
}
