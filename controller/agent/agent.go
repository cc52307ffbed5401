package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/wait"
)

// driver is what the agent needs of hypervisor.Libvirt.
type driver interface {
	Ping(ctx context.Context) error
	Dir(name string) (string, error)
	Start(ctx context.Context, spec hypervisor.Spec) error
	Dial(ctx context.Context, name, port string) (net.Conn, error)
	Sample(name string) (hypervisor.Sample, error)
	Check(ctx context.Context, name string) error
	SetLimits(ctx context.Context, name string, limits hypervisor.Limits) error
	Save(ctx context.Context, name string) error
	Restore(ctx context.Context, name string) error
	PressPower(ctx context.Context, name string) error
	Stop(ctx context.Context, name string) error
	Remove(ctx context.Context, name string) error
	List(ctx context.Context) ([]string, error)
	Idle() (api.CPUTime, error)
}

// servers is what it needs of its membership.
type servers interface {
	Assignments(ctx context.Context, known agentapi.Assignments) (agentapi.Assignments, error)
	Report(ctx context.Context, r agentapi.Report) (agentapi.Reply, error)
	Maintain(ctx context.Context, reply agentapi.Reply) error
	Input(ctx context.Context, id api.JobID, blob api.Blob, w io.Writer) error
	AppendLog(ctx context.Context, id agentapi.AttemptID, stream api.Stream, offset int64, data []byte) (int64, error)
	Show(ctx context.Context, id api.JobID, data []byte) error
	Keys(ctx context.Context, id api.JobID) ([]byte, error)
	Store(ctx context.Context, id api.JobID, content *io.SectionReader) (api.Blob, error)
	Finish(ctx context.Context, r agentapi.Result) error
}

// host is what the agent shares with its attempts.
type host struct {
	Config
	offer   api.Machine
	driver  driver
	servers servers
	costs   *costs
	clock   *clock
	images  *imageCache
	guest   string      // the path of pacer-guest
	changed wait.Signal // an attempt has reached a milestone, or freed its memory

	libvirtdAway atomic.Bool // it did not answer the last ping
	// present ends when the agent leaves whatever is unfinished to the next.
	present context.Context
}

// agent is the control loop. It never waits long for anything: each attempt has
// a goroutine for that, and so has each direction of talk with the servers.
type agent struct {
	*host
	controller Controller
	attempts   []*attempt
	running    sync.WaitGroup
	leave      context.CancelFunc // ends present

	metrics   metrics
	report    atomic.Pointer[agentapi.Report]
	reportNow wait.Signal
	heard     chan struct{} // closed when the leader has first told the time
}

func newAgent(h *host) *agent {
	h.changed = wait.NewSignal()
	a := &agent{host: h, controller: controller.NewHost(h.offer.CPUs), reportNow: wait.NewSignal(), heard: make(chan struct{}), metrics: newMetrics()}
	if h.Controller != nil {
		a.controller = h.Controller(h.offer.CPUs)
	}
	return a
}

func (a *agent) run(ctx context.Context) error {
	records, err := readRecords(a.Dir)
	if err != nil {
		return fmt.Errorf("taking back guests: %w", err)
	}
	a.present, a.leave = context.WithCancel(context.WithoutCancel(ctx))
	stopPinging := a.startPinging(ctx)
	defer stopPinging()
	for _, r := range records {
		a.start(ctx, r)
	}
	defer a.shutDown()
	a.publish()
	stopMetrics, err := a.serveMetrics(ctx)
	if err != nil {
		return err
	}
	defer stopMetrics()

	var talk sync.WaitGroup
	defer talk.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	assignments := make(chan []agentapi.Assignment)
	talk.Go(func() {
		if err := persist(ctx, func() error { return a.removeStrays(ctx, records) }); err != nil {
			fail(fmt.Errorf("%w: removing stray guests: %w", errNotReady, err))
			return
		}
		a.watchAssignments(ctx, assignments)
	})
	talk.Go(func() { fail(a.sendReports(ctx)) })

	ticker := time.NewTicker(controller.Tick)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			switch err := context.Cause(ctx); {
			case errors.Is(err, ErrRemoved):
				for _, t := range a.attempts {
					t.abandon(ErrRemoved)
				}
				return err
			case errors.Is(err, errNotReady):
				return err
			}
			return nil
		case list := <-assignments:
			a.assign(ctx, list)
		case <-a.changed:
			a.publish()
			a.reportNow.Raise()
		case <-ticker.C:
			began := time.Now()
			a.steer()
			a.metrics.ticks.Observe(time.Since(began).Seconds())
			a.publish()
		}
		a.enforce(time.Now())
	}
}

// removeStrays removes the guests of which an earlier agent left no record.
func (a *agent) removeStrays(ctx context.Context, records []record) error {
	guests, err := a.driver.List(ctx)
	if err != nil {
		return err
	}
	for _, name := range guests {
		if !slices.ContainsFunc(records, func(r record) bool { return r.String() == name }) {
			if err := a.driver.Remove(ctx, name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *agent) start(ctx context.Context, r record) {
	t := newAttempt(a.host, r)
	a.attempts = append(a.attempts, t)
	life, abandon := context.WithCancelCause(context.WithoutCancel(ctx))
	work, stop := context.WithCancelCause(life)
	t.abandon, t.stop = abandon, stop
	a.running.Go(func() {
		defer close(t.done)
		t.run(life, work)
	})
}

// assign makes the attempts match what the cluster wants. One that has ended
// is kept until it drops off the list, or a stale list could start it again.
func (a *agent) assign(ctx context.Context, list []agentapi.Assignment) {
	wanted := make(map[agentapi.AttemptID]agentapi.Assignment, len(list))
	for _, assignment := range list {
		wanted[assignment.AttemptID] = assignment
	}
	for _, t := range a.attempts {
		if assignment, ok := wanted[t.id]; ok {
			t.reassign(assignment)
			delete(wanted, t.id)
		} else {
			t.abandon(errUnassigned)
		}
	}
	for _, assignment := range wanted {
		a.start(ctx, record{Assignment: assignment, Launched: assignment.Begun})
	}
}

func (a *agent) shutDown() {
	const handIn = 5 * time.Second // for the news that a guest was stopped
	abandonAll := func() {
		for _, t := range a.attempts {
			t.abandon(errAgentLeaving)
		}
	}
	if !a.StopGuests {
		abandonAll()
	}
	for _, t := range a.attempts {
		t.stop(errHostStopping)
	}
	deadline := time.After(handIn)
	for _, t := range a.attempts {
		select {
		case <-t.settled:
			continue
		case <-deadline:
		}
		break
	}
	abandonAll()
	a.leave()
	a.running.Wait()
}

// publish leaves the latest report for sendReports.
func (a *agent) publish() {
	report := agentapi.Report{
		Machine: a.offer, Costs: a.costs.current(), Delivered: a.controller.Delivered(), Images: a.images.list(), Withdrawn: map[api.JobID]uint64{},
		Fault: a.fault(),
	}
	for _, t := range a.attempts {
		if s := t.snapshot(); s.Launched {
			report.Attempts = append(report.Attempts, s.status(a.clock))
		} else if s.yielded != 0 {
			report.Withdrawn[s.Job] = s.yielded
		}
	}
	a.report.Store(&report)
}
