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
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
	"github.com/pacer-vm/pacer/cluster/internal/store"
	"github.com/pacer-vm/pacer/internal/model"
)

// slowLog takes a second to store a batch.
type slowLog struct{ *store.Store }

func (l slowLog) Append(b store.Batch) func(context.Context) error {
	return func(context.Context) error {
		time.Sleep(time.Second)
		entry, forget, err := l.Prepare(b)
		if err != nil {
			return err
		}
		defer forget()
		return l.Apply(0, b.Term, entry)
	}
}

// leading returns a leader that takes rounds, and leaves its chores to the test.
func leading(t *testing.T) *Leader {
	s := store.New()
	l := New(Config{Store: s, Log: slowLog{s}, Logger: slog.New(slog.DiscardHandler)})
	var rounds sync.WaitGroup
	rounds.Go(func() { _ = l.takeRounds(t.Context()) }) // it ends with the context's error
	t.Cleanup(rounds.Wait)
	return l
}

func TestEachRunIsLearntOnceHoweverNewRunsImportsAndFitsOverlap(t *testing.T) {
	const each = 3
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			l, ctx, random := leading(t), t.Context(), rand.New(rand.NewPCG(seed, 0))
			var callers sync.WaitGroup
			atSomeTime := func(call func() error) {
				after := time.Duration(random.Int64N(int64(8 * time.Second)))
				callers.Go(func() {
					time.Sleep(after)
					if err := call(); err != nil {
						t.Error(err)
					}
				})
			}
			oneRun := func(id string) api.History {
				return api.History{Runs: []api.Run{{ID: id, Tenant: api.DefaultTenant, CPUs: 1, SubmittedAt: now(), EndedAt: now(), Wall: 1}}}
			}
			for i := range each {
				atSomeTime(func() error { // as a task's end does, this stores a run and rebuilds nothing
					_, err := Decide(ctx, l, scheduler.ImportHistory(oneRun(fmt.Sprint("ended-", i))))
					return err
				})
				atSomeTime(func() error {
					_, err := l.ImportHistory(ctx, oneRun(fmt.Sprint("imported-", i)))
					return err
				})
				atSomeTime(func() error { return l.fitPredictions(ctx) })
			}
			callers.Wait()

			job := &model.Job{Submission: model.Submission{Tenant: api.DefaultTenant}}
			p, err := l.learner.predictIn(l.Store.View())(job, 0, 1)
			if err != nil || p.Runs != 2*each {
				t.Errorf("seed %d: a prediction rests on %d runs of %d (%v)", seed, p.Runs, 2*each, err)
			}
		})
	}
}
