package leader

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// roundTime is how long a round goes on taking decisions before it stores them.
const roundTime = 10 * time.Millisecond

// planner is the one goroutine that changes the state.
//
// Deciding under a lock until the command is stored would cost a disk flush for
// each decision. Deciding side by side would have plans keep finding each other
// stale. So decisions are taken in rounds: one after another on a fork of the
// state, each seeing those before it, and then stored together while the next is taken.
type planner struct {
	requests chan *request
	urgent   chan *request // results, on whose time a deadline may hang
	stopped  chan struct{}
	fleet    admission.Fleet // the hosts that take work, as of the fork
}

func newPlanner() planner {
	return planner{requests: make(chan *request), urgent: make(chan *request), stopped: make(chan struct{})}
}

type request struct {
	decide func(*round) error
	done   chan error
	err    error
}

// round is what a decision sees, and where it leaves its commands.
type round struct {
	state.View
	at       time.Time
	leader   *Leader
	fork     *state.State
	commands [][]byte
	proposed uint64 // ever
}

// edition is the state after so many of this leader's proposals, stored or not.
type edition struct {
	state.View
	proposed uint64
}

func (r *round) edition() edition { return edition{r.View, r.proposed} }

var errDeposed = fmt.Errorf("%w: the leader has changed", api.ErrUnavailable)

// decide runs f in a round, and returns when what it proposed is stored.
func (l *Leader) decide(ctx context.Context, f func(*round) error) error {
	return l.enqueue(ctx, l.requests, f)
}

func (l *Leader) enqueue(ctx context.Context, queue chan<- *request, f func(*round) error) error {
	r := &request{done: make(chan error, 1), decide: func(r *round) error {
		if err := CheckCaller(ctx, r.View); err != nil {
			return err
		}
		return f(r)
	}}
	select {
	case queue <- r:
		return <-r.done
	case <-l.stopped:
		return errDeposed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// propose stores a command that needs no deciding.
func (l *Leader) propose(ctx context.Context, cmd state.Command) error {
	return l.decide(ctx, func(r *round) error { return r.propose(cmd) })
}

// takeRounds decides the next round while the last is being stored.
func (l *Leader) takeRounds(ctx context.Context) error {
	const longestFork = 100 // rounds; it holds a second copy of all that they change
	defer close(l.stopped)
	var storing sync.WaitGroup
	defer storing.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	r := &round{leader: l}
	stored := make(chan struct{}) // closed when every round so far is
	close(stored)
	for age := 0; ; age++ {
		var first *request
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case first = <-l.urgent:
		case first = <-l.requests:
		}
		if age == longestFork {
			<-stored
		}
		select {
		case <-stored:
			r.fork, age = l.State.Fork(), 0
		default:
		}
		var taken []*request
		for next, began := first, time.Now(); next != nil; next = l.waiting(began) {
			r.View, r.at = r.fork.View(), now()
			next.err, taken = next.decide(r), append(taken, next)
		}
		if ctx.Err() != nil { // they may rest on a command that was lost
			r.commands = nil
		}
		durable, earlier, done := l.Log.Append(r.commands), stored, make(chan struct{})
		r.commands, stored = nil, done
		storing.Go(func() {
			defer close(done)
			<-earlier
			if err := durable(ctx); err != nil {
				fail(err)
			}
			for _, request := range taken {
				if ctx.Err() != nil { // so may a refusal
					request.err = errDeposed
				}
				request.done <- request.err
			}
		})
	}
}

// waiting returns another request for the round that began then, if there is one.
func (l *Leader) waiting(began time.Time) *request {
	for _, queue := range []chan *request{l.urgent, l.requests} {
		if queue == l.requests && time.Since(began) > roundTime {
			break
		}
		select {
		case r := <-queue:
			return r
		default:
		}
	}
	return nil
}

// propose adds a command to the round, unless the state rejects it.
func (r *round) propose(cmd state.Command) error {
	const unlogged = 1 << 62 // above any index that the log has given out
	cmd.At = r.at
	r.proposed++
	data, err := cmd.Encode()
	if err != nil {
		return err
	}
	cmd.Audit = nil // no decision reads it
	changed, err := r.fork.Do(unlogged+r.proposed, cmd)
	if err != nil {
		return err
	}
	r.View, r.commands = r.fork.View(), append(r.commands, data)
	for _, id := range changed {
		r.refresh(id)
	}
	return nil
}

// refresh brings the fleet up to date with a host, and returns it if it takes work.
func (r *round) refresh(id api.HostID) (admission.Host, bool) {
	host, _ := r.Host(id)
	report := r.leader.reportOf(id)
	if r.leader.stateOf(host, report) != api.HostReady {
		r.leader.fleet.Remove(id)
		return admission.Host{}, false
	}
	h := r.leader.describe(r.at, r.View, host, report)
	r.leader.fleet.Set(r.at, h)
	return h, true
}

// plan returns the command that carries out reservations on a host, if there is one.
func (r *round) plan(id api.HostID, reservations map[api.JobID]api.Reservation) *state.Plan {
	host, found := r.Host(id)
	if !found {
		return nil
	}
	return &state.Plan{Host: id, After: host.Plans, Reservations: reservations}
}

// assign is plan for a job that is new to the host.
func (r *round) assign(job *state.Job, id api.HostID, reservations map[api.JobID]api.Reservation) *state.Plan {
	plan := r.plan(id, reservations)
	if plan != nil {
		plan.Assign, plan.Placement = job.ID, r.leader.fleet.Explain(r.at, requestOf(job), id, reservations[job.ID].Start)
	}
	return plan
}
