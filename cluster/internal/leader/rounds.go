package leader

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/access"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/cluster/internal/store"
	"github.com/pacer-vm/pacer/cluster/internal/streams"
	"github.com/pacer-vm/pacer/internal/model"
)

// One goroutine has the scheduler. Holding a lock until each decision is stored would cost a disk flush for
// each. So it decides in rounds: one event after another, each seeing those before it, and then one entry
// of the log for them all, which is stored while the next round is taken.

// roundTime is how long a round goes on taking events before it stores them.
const roundTime = 10 * time.Millisecond

var errDeposed = fmt.Errorf("%w: the leader has changed", api.ErrUnavailable)

type request struct {
	decide func(*round) error
	err    error
	done   chan struct{}
}

// round is the decisions that are stored together.
type round struct {
	scheduler *scheduler.Scheduler
	ops       []state.Op
	forecasts []scheduler.Forecast
	requests  []*request
}

func step[Answer any](r *round, caller state.Token, event scheduler.Event[Answer]) (Answer, error) {
	answer, output, err := scheduler.Step(now(), r.scheduler, caller, event)
	r.ops, r.forecasts = append(r.ops, output.Ops...), append(r.forecasts, output.Forecasts...)
	return answer, err
}

// Decide has the scheduler decide on an event for the caller of a request, and returns when that is stored.
func Decide[Answer any](ctx context.Context, l *Leader, event scheduler.Event[Answer]) (answer Answer, err error) {
	err = l.inRound(ctx, l.requests, func(r *round) (err error) {
		answer, err = step(r, access.Caller(ctx), event)
		return err
	})
	return answer, err
}

func (l *Leader) inRound(ctx context.Context, queue chan<- *request, decide func(*round) error) error {
	r := &request{decide: decide, done: make(chan struct{})}
	select {
	case queue <- r:
		<-r.done
		return r.err
	case <-l.stopped:
		return errDeposed
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *Leader) takeRounds(ctx context.Context) error {
	defer close(l.stopped)
	var storing sync.WaitGroup
	defer storing.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	s := l.newScheduler()
	stored := make(chan struct{}) // closed when every round so far is
	close(stored)
	timer, rested := time.NewTimer(0), time.Time{}
	defer timer.Stop()
	for {
		r, version := &round{scheduler: s}, s.Current().Version
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-timer.C:
			rested = r.takeTimers()
		case first := <-l.urgent:
			l.takeRequests(r, first, stored)
		case first := <-l.requests:
			l.takeRequests(r, first, stored)
		}
		if due, set := s.NextDue(); set {
			timer.Reset(max(time.Until(due), time.Until(rested)))
		}

		durable := func(context.Context) error { return nil }
		if len(r.ops) > 0 && ctx.Err() == nil { // or they may rest on a batch that was lost
			durable = l.Log.Append(store.Batch{Term: l.Term, Version: version, Ops: r.ops, Result: s.Freeze()})
		}
		earlier, done := stored, make(chan struct{})
		stored = done
		storing.Go(func() {
			defer close(done)
			<-earlier
			if err := durable(ctx); err != nil {
				fail(err)
			}
			l.answer(ctx, r, version)
		})
	}
}

func (l *Leader) newScheduler() *scheduler.Scheduler {
	view := l.Store.View()
	r := &round{scheduler: scheduler.New(now(), view, l.Scheduler)}
	l.useReliability(r, scheduler.FitReliability(now(), view))
	return r.scheduler
}

// takeTimers takes a round of those that are due, and returns when the next such round may begin.
func (r *round) takeTimers() time.Time {
	began := time.Now()
	for time.Since(began) < roundTime {
		timer, due := r.scheduler.Due(now())
		if !due {
			break
		}
		_, _ = step(r, state.Token{}, timer) // only a caller can be at fault
	}
	return time.Now().Add(restAfter(time.Since(began)))
}

// takeRequests takes a round of them, for as long as more are waiting or the last round is still
// being stored. The log would keep this one waiting anyway, and one large entry costs less than several.
func (l *Leader) takeRequests(r *round, first *request, lastStored <-chan struct{}) {
	began := time.Now()
	for next := first; next != nil; {
		next.err = next.decide(r)
		r.requests = append(r.requests, next)
		next = poll(l.urgent)
		if next == nil && time.Since(began) < roundTime {
			next = l.nextRequest(lastStored)
		}
	}
}

// nextRequest returns nil if none is waiting when the last round has been stored.
func (l *Leader) nextRequest(lastStored <-chan struct{}) *request {
	select {
	case r := <-l.urgent:
		return r
	case r := <-l.requests:
		return r
	case <-lastStored:
		return poll(l.requests)
	}
}

func poll(queue <-chan *request) *request {
	select {
	case r := <-queue:
		return r
	default:
		return nil
	}
}

// answer follows up a round that was decided on a version, and has been stored unless ctx has ended.
func (l *Leader) answer(ctx context.Context, r *round, version uint64) {
	if ctx.Err() == nil {
		l.followUp(r, version)
	}
	for _, request := range r.requests {
		if ctx.Err() != nil { // even a refusal may rest on a batch that was lost
			request.err = errDeposed
		}
		close(request.done)
	}
}

// followUp tells the leader's other parts of what has been stored.
func (l *Leader) followUp(r *round, version uint64) {
	for _, f := range r.forecasts {
		l.live.setForecast(f.Job, f.Finishes)
		l.trace(f.Job)
	}
	for i, op := range r.ops {
		switch op := op.(type) {
		case *state.Run:
			l.learner.observe(op, version+uint64(i)+1)
		case *state.Notification:
			l.deliverNow.Raise()
		case state.Outage:
			l.refitNow.Raise()
		case state.SetStatus:
			if op.Status.State.Final() {
				l.live.setForecast(op.Job, nil)
			}
		case state.PutAttempt:
			if end := op.Attempt.End; end != nil && end.Unreported {
				l.storeLogsNow.Raise()
			}
		}
	}
}

// trace samples a job of several tasks. Those of single attempts are sampled as their hosts report.
func (l *Leader) trace(id api.JobID) {
	view := l.Store.View()
	if job := view.Jobs.Get(id); job != nil && job.State == api.Running {
		_, usage := view.Usage(job, func(a *model.Attempt) api.Usage { return l.live.Contact(a.Host).Heartbeat.Guest(a.ID).Usage })
		l.Traces.Add(id, streams.Sample{At: now(), Usage: usage}, true)
	}
}
