package agent

import (
	"context"
	"log/slog"
	"reflect"
	"sync"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/wait"
)

// attempt is where the control loop and an attempt's own goroutine meet. This
// file is the loop's side.
type attempt struct {
	*host
	id   agentapi.AttemptID
	name string // of its guest
	dir  string
	log  *slog.Logger

	stop    context.CancelCauseFunc // ends its guest; the result is still handed in
	abandon context.CancelCauseFunc // ends everything
	settled chan struct{}           // closed when it has no guest and nothing to hand in
	done    chan struct{}           // closed when its goroutine has ended

	polls      chan chan<- struct{}         // asks for a sample, and says where to announce it
	wantsCurve chan chan<- controller.Curve // asks the loop, which owns the controller
	wake       wait.Signal                  // something in state has changed

	mu    sync.Mutex
	state snapshot
}

// snapshot is an attempt at one instant.
type snapshot struct {
	record
	unwritten bool // the record has changed since it was stored

	resident  bool // its memory is in use, or is about to be
	welcome   bool // it may be in memory
	draining  bool // the cluster has stopped it, and it stays only for its last logs
	steerable bool // it has a guest that is answering for it

	// windingUp is why the guest is being asked to stop. It is nil until it is.
	windingUp  error
	address    string
	waitingFor string // what holds up its result
	yielded    uint64 // the Withdrawal that it is holding back for

	reading controller.Reading
	setting controller.Setting
}

func newAttempt(h *host, r record) *attempt {
	inMemory := r.Launched && !r.Saved
	if r.Saved { // an agent may have died before the guest was saved, or just after restoring it
		_, err := h.driver.Sample(r.String())
		inMemory = err == nil
	}
	t := &attempt{
		host: h, id: r.AttemptID, name: r.String(), dir: attemptDir(h.Dir, r.String()),
		log:     h.Log.With("job", r.Job, "attempt", r.Number),
		settled: make(chan struct{}), done: make(chan struct{}),
		polls: make(chan chan<- struct{}, 1), wantsCurve: make(chan chan<- controller.Curve, 1), wake: wait.NewSignal(),
		state: snapshot{record: r, unwritten: r.Version == 0, resident: inMemory, welcome: inMemory},
	}
	t.state.reading = controller.Reading{CPU: r.SavedCPU, Waited: r.SavedWaited, Boot: r.Boot}
	if !r.StartedAt.IsZero() {
		t.state.reading.Phase = controller.Running
	}
	return t
}

func (t *attempt) snapshot() snapshot {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state
}

func (t *attempt) update(change func(*snapshot)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.state)
}

func (t *attempt) isDone() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

func (t *attempt) reassign(latest agentapi.Assignment) {
	t.update(func(s *snapshot) {
		// The controller has already built on the earlier runs that it was given.
		latest.Earlier, latest.Begun = s.Earlier, s.Begun
		if !reflect.DeepEqual(s.Assignment, latest) {
			s.Assignment, s.unwritten = latest, true
			t.wake.Raise()
		}
	})
}

// admit says whether the attempt may be in memory, and whether memory has just
// been set aside for it.
func (t *attempt) admit(welcome, enters bool) {
	t.update(func(s *snapshot) {
		if s.welcome != welcome || enters {
			s.welcome, s.resident = welcome, s.resident || enters
			t.wake.Raise()
		}
	})
}

// set passes on the controller's setting, and reports whether the job's risk
// has changed.
func (t *attempt) set(setting controller.Setting) (news bool) {
	t.update(func(s *snapshot) {
		if setting.Limits != s.setting.Limits {
			t.wake.Raise()
		}
		news, s.setting = setting.AtRisk != s.setting.AtRisk, setting
	})
	return news
}

// windUp asks the guest to stop, and to hand over what it has.
func (t *attempt) windUp(why error) {
	t.update(func(s *snapshot) {
		if s.windingUp == nil {
			s.windingUp = why
			t.wake.Raise()
		}
	})
}

// job goes by the attempt's name, so that a retry starts with no memory of it.
// Its times are local.
func (s snapshot) job(c *clock) controller.Job {
	if s.Lease != nil {
		return controller.Job{ID: api.JobID(s.String()), CPUs: s.Spec.CPUs, Reservation: c.reservation(s.Reservation), Lease: s.Lease.Rate}
	}
	return controller.Job{
		ID: api.JobID(s.String()), Deadline: c.toLocal(s.Spec.Deadline), Finish: s.Spec.Finish, Work: s.Spec.Work, CPUs: s.Spec.CPUs,
		Reservation: c.reservation(s.Reservation), ReadsAhead: s.Spec.Progress.Input() != "", Earlier: s.Earlier,
	}
}

func (s *snapshot) end(o outcome) {
	o.AttemptID, o.StartedAt = s.AttemptID, s.StartedAt.UTC()
	s.Outcome, s.unwritten = &o, true
}

func (s snapshot) used() api.CPUTime {
	if s.Outcome != nil {
		return s.Outcome.CPUTime
	}
	return controller.Guest{Reading: s.reading}.Used()
}

func (s snapshot) usage() api.Usage {
	return api.Usage{CPUTime: s.used(), Waited: s.reading.Waited, Progress: s.setting.Progress}
}

func (s snapshot) status(c *clock) agentapi.AttemptStatus {
	status := agentapi.AttemptStatus{
		AttemptID: s.AttemptID, Usage: s.usage(), GuestCPU: s.reading.CPU, Address: s.address, WaitingFor: s.waitingFor,
		Milestones: agentapi.Milestones{StartedAt: s.StartedAt.UTC(), AtRisk: s.setting.AtRisk, Suspended: s.Saved},
	}
	if s.steerable {
		status.Rate, status.ExpectedFinish = s.setting.Rate, c.toCluster(s.setting.ExpectedFinish)
	}
	return status
}
