package chaos

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/anishathalye/porcupine"

	"github.com/pacer-vm/pacer/api"
)

// slot is what one server with no faults would know of an idempotency key.
type slot struct {
	id      api.JobID // empty with no job, and while nobody has been told of it
	retries int
	attempt int       // the one that may run; 0 with no job
	state   api.State // running stands for starting too
	by      string
}

func (s slot) live() bool { return s.attempt > 0 && !s.state.Final() }

// lose is what becomes of a job whose guest or host is lost.
func (s slot) lose() slot {
	if s.attempt > s.retries {
		s.state = api.Lost
	} else {
		s.attempt, s.state = s.attempt+1, api.Queued
	}
	return s
}

// drift returns what s may have become with no call that the history has.
func (s slot) drift() []slot {
	if !s.live() {
		return []slot{s}
	}
	running := s
	running.state = api.Running
	return append(s.lose().drift(), s, running)
}

// after returns s after e, and whether e could have had its answer.
func (s slot) after(e event) (slot, bool) {
	if e.kind == submitted && s.attempt == 0 {
		s = slot{retries: e.retries, attempt: 1, state: api.Queued}
	}
	if s.attempt > 0 && s.id == "" && (e.kind == submitted || e.kind == seen) {
		s.id = e.id
	}
	same := s.attempt > 0 && s.id == e.id
	unnamed := s.attempt > 0 && s.id == "" // a host may hear of a job before any client
	switch e.kind {
	case submitted:
		return s, same || e.unknown
	case refused:
		return s, s.attempt == 0
	case seen:
		if e.state == api.Starting {
			e.state = api.Running
		}
		return s, same && s.state == e.state && s.by == e.by
	case unfound:
		return s, !same
	case dropped:
		return slot{}, same
	case started: // the job may have ended or gone since its host last heard
		return s, !same || s.attempt >= e.attempt
	case cancelled:
		if same && s.live() {
			s.state = api.Cancelled
		}
	case finished:
		switch {
		case !same && !unnamed || !s.live() || s.attempt != e.attempt: // it is fenced out
		case e.state == api.Lost:
			s = s.lose()
		default:
			s.state, s.by = e.state, e.by
		}
	}
	return s, true
}

// The signatures with any are Porcupine's.
var jobModel = (&porcupine.NondeterministicModel{
	Init: func() []any { return []any{slot{}} },
	Step: func(state, input, _ any) (next []any) {
		for _, s := range state.(slot).drift() {
			if s, legal := s.after(input.(event)); legal {
				next = append(next, s)
			}
		}
		return next
	},
	Equal: func(a, b any) bool { return a == b },
}).ToModel()

// linearizable objects to each key whose events fit no order that keeps to both the
// model and real time.
func linearizable(events []event) (err error) {
	byKey := map[string][]event{}
	for _, e := range events {
		byKey[e.key] = append(byKey[e.key], e)
	}
	for key, events := range byKey {
		slices.SortFunc(events, func(a, b event) int { return cmp.Compare(a.from, b.from) })
		if verdict := porcupine.CheckOperationsTimeout(jobModel, operations(events), patience); verdict != porcupine.Ok {
			var story strings.Builder
			for _, e := range events {
				fmt.Fprintf(&story, "\n  %+v", e)
			}
			err = errors.Join(err, fmt.Errorf("the history of %s is not linearizable (%s):%s", key, verdict, &story))
		}
	}
	return err
}

// operations leaves a call with no answer open for ever. Each one doubles the search,
// so repeats are left out: they could only act again after a restore, and a key is
// allowed one for each that dropped it.
func operations(events []event) (ops []porcupine.Operation) {
	allowed, open := 1+count(events, func(e event) bool { return e.kind == dropped }), map[event]int{}
	for _, e := range events {
		op := porcupine.Operation{Input: e, Call: int64(e.from), Return: int64(e.until)}
		if e.unknown {
			op.Return, e.from, e.until = math.MaxInt64, 0, 0
			open[e]++
			if open[e] > allowed {
				continue
			}
		}
		ops = append(ops, op)
	}
	return ops
}
