package leader

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// slowLog takes a second to store a round.
type slowLog struct {
	state *state.State
	index uint64
}

func (l *slowLog) Append(commands [][]byte) func(context.Context) error {
	return func(context.Context) error {
		for _, command := range commands {
			time.Sleep(time.Second / time.Duration(len(commands)))
			l.index++
			if err := l.state.Apply(l.index, command); err != nil {
				return err
			}
		}
		return nil
	}
}

// leading returns a leader of one host. It takes rounds, and leaves its chores to the test.
func leading(t *testing.T) *Leader {
	s := state.New()
	l := New(Config{State: s, Log: &slowLog{state: s}, Logger: slog.New(slog.DiscardHandler)})
	var rounds sync.WaitGroup
	rounds.Go(func() { _ = l.takeRounds(t.Context()) }) // it ends with the context's error
	t.Cleanup(rounds.Wait)
	check(t, l.propose(t.Context(), state.Command{Register: &state.Registration{Host: "h", Machine: api.Machine{CPUs: 2}}}))
	return l
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func TestEachRunIsLearntOnceHoweverEndsImportsAndFitsOverlap(t *testing.T) {
	const each = 3 // of ends and of imports
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			l, ctx, random := leading(t), t.Context(), rand.New(rand.NewPCG(seed, 0))
			var calls []func() error
			var job state.Job
			for i := range each {
				job = newRecord(api.DefaultTenant, api.JobSpec{Command: []string{"forecast"}}.WithDefaults())
				job.Signature = state.Signature(job.Tenant, job.Spec, nil)
				check(t, l.decide(ctx, func(r *round) error {
					return r.propose(state.Command{Submit: new(job), Plan: r.assign(&job, "h", nil)})
				}))
				success := agentapi.Result{AttemptID: agentapi.AttemptID{Job: job.ID, Number: 1}, Ending: agentapi.Exited}
				logged := api.Run{ID: fmt.Sprint(i), Tenant: job.Tenant, CPUs: 1, SubmittedAt: now(), EndedAt: now(), Wall: 1}
				calls = append(calls, func() error { return l.Finish(ctx, "h", success) }, func() error {
					_, err := l.ImportHistory(ctx, api.History{Runs: []api.Run{logged}})
					return err
				})
			}
			calls = append(calls, func() error {
				for range 4 {
					check(t, l.learn(ctx))
					time.Sleep(700 * time.Millisecond)
				}
				return nil
			})

			var callers sync.WaitGroup
			for _, call := range calls {
				after := time.Duration(random.Int64N(int64(8 * time.Second)))
				callers.Go(func() {
					time.Sleep(after)
					check(t, call())
				})
			}
			callers.Wait()
			if p, err := l.predict(l.State.View(), &job); err != nil || p.Runs != 2*each {
				t.Errorf("seed %d: a prediction rests on %d runs of %d (%v)", seed, p.Runs, 2*each, err)
			}
		})
	}
}
