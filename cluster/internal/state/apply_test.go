package state

import (
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

func TestFinalStatesStayFinal(t *testing.T) {
	for final, ending := range map[api.State]Command{
		api.Succeeded: {Finish: result("a", 1, agentapi.Exited, 0)},
		api.Failed:    {Finish: result("a", 1, agentapi.Exited, 3)},
		api.Lost:      {Finish: result("a", 1, agentapi.Vanished, 0)},
		api.Cancelled: {Stop: &Stop{Job: "a", State: api.Cancelled}},
	} {
		t.Run(string(final), func(t *testing.T) {
			r := newReplay(t)
			r.submit("a", 0)
			r.do(ending)
			ended, history := r.job("a"), r.View().History(r.job("a").Signature)
			if ended.State != final || ended.FinishedAt == nil || ended.Reservation != nil {
				t.Fatalf("it ended as %+v", ended)
			}
			for name, cmd := range map[string]Command{
				"an update":    {Update: started("a", 1)},
				"a success":    {Finish: result("a", 1, agentapi.Exited, 0)},
				"a crash":      {Finish: result("a", 1, agentapi.Crashed, 0)},
				"a stop":       {Stop: &Stop{Job: "a", State: api.Failed}},
				"a plan":       {Plan: r.place("a")},
				"an extension": {Extend: &Extension{"a", deadline.Add(time.Hour)}},
				"a submission": {Submit: newJob("a", 0)},
			} {
				if err := r.try(cmd); err != nil && !errors.Is(err, ErrStale) {
					t.Errorf("%s: %v", name, err)
				}
				if now := r.job("a"); !reflect.DeepEqual(now, ended) || !reflect.DeepEqual(r.View().History(now.Signature), history) {
					t.Fatalf("%s changed it to %+v", name, now)
				}
			}
			if left := slices.Collect(r.View().JobsOn("h")); len(left) > 0 {
				t.Errorf("its host still has %+v", left)
			}
		})
	}
}

func TestOnlyTheCurrentAttemptIsHeard(t *testing.T) {
	r := newReplay(t)
	ignored := func(attempt int, when string) {
		t.Helper()
		before := saved(t, r.View())
		r.do(Command{Update: started("a", attempt)})
		r.do(Command{Finish: result("a", attempt, agentapi.Exited, 0)})
		r.do(Command{Finish: result("a", attempt, agentapi.Vanished, 0)})
		if saved(t, r.View()) != before {
			t.Fatalf("attempt %d was heard %s: %+v", attempt, when, r.job("a"))
		}
	}
	r.submit("a", 3)
	ignored(2, "before its turn")
	r.do(Command{Finish: result("a", 1, agentapi.Vanished, 0)})
	ignored(1, "after it was lost")
	ignored(2, "before it had a host")
	r.do(Command{Plan: r.place("a")})
	ignored(1, "while the next one ran")

	r.do(Command{Finish: result("a", 2, agentapi.Exited, 0)})
	if job := r.job("a"); job.State != api.Succeeded || job.Attempts != 2 {
		t.Errorf("it is %s after %d attempts", job.State, job.Attempts)
	}
}

func TestOnlyALostGuestIsTriedAgain(t *testing.T) {
	for name, c := range map[string]struct {
		retries, code int
		ending        agentapi.Ending
		attempts      int
		want          api.State
	}{
		"success":               {2, 0, agentapi.Exited, 1, api.Succeeded},
		"the program's failure": {2, 1, agentapi.Exited, 1, api.Failed},
		"stopped by Pacer":      {2, 0, agentapi.Stopped, 1, api.Failed},
		"crashes":               {2, 0, agentapi.Crashed, 3, api.Failed},
		"vanishes":              {1, 0, agentapi.Vanished, 2, api.Lost},
		"crashes, no retries":   {0, 0, agentapi.Crashed, 1, api.Failed},
		"vanishes, no retries":  {0, 0, agentapi.Vanished, 1, api.Lost},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReplay(t)
			r.submit("a", c.retries)
			for n := 1; n < c.attempts; n++ {
				r.do(Command{Finish: result("a", n, c.ending, c.code)})
				r.do(Command{Plan: r.place("a")})
			}
			r.do(Command{Finish: result("a", c.attempts, c.ending, c.code)})
			if job := r.job("a"); job.State != c.want || job.Attempts != c.attempts {
				t.Errorf("it is %s after %d attempts, want %s after %d", job.State, job.Attempts, c.want, c.attempts)
			}
		})
	}
}

func TestALostAttemptGivesUpItsPlaceAndWakesItsHost(t *testing.T) {
	r := newReplay(t)
	r.submit("a", 1)
	r.do(Command{Update: started("a", 1)})
	lost := result("a", 1, agentapi.Vanished, 0)
	lost.Usage = api.Usage{CPUTime: 9, Progress: 0.5}
	r.do(Command{Finish: lost})

	job := r.job("a")
	if job.State != api.Queued || job.Host != "" || job.Reservation != nil || job.StartedAt != nil || job.Usage != (api.Usage{}) {
		t.Errorf("it is %+v", job)
	}
	if waiting := slices.Collect(r.View().JobsOn("")); len(waiting) != 1 || r.host().Revision != r.index {
		t.Errorf("%d jobs wait for a host, and the host is at revision %d of %d", len(waiting), r.host().Revision, r.index)
	}
}

func TestAJobPlacedWithNoReservationIsAtRisk(t *testing.T) {
	r := newReplay(t)
	r.do(Command{Submit: newJob("a", 1), Plan: &Plan{Host: "h", After: r.host().Plans, Assign: "a"}})
	if job := r.job("a"); job.Host != "h" || !job.AtRisk {
		t.Errorf("it is %+v", job)
	}
}

func TestAMissingOutputFailsAProgramThatExitedZero(t *testing.T) {
	r := newReplay(t)
	r.submit("a", 1)
	incomplete := result("a", 1, agentapi.Exited, 0)
	incomplete.Incomplete = true
	r.do(Command{Finish: incomplete})
	if job := r.job("a"); job.State != api.Failed {
		t.Errorf("it is %s", job.State)
	}
}

func TestOnTimeGoesByWhenTheResultIsStored(t *testing.T) {
	for after, want := range map[time.Duration]bool{-time.Second: true, 0: true, time.Nanosecond: false} {
		r := newReplay(t)
		r.submit("a", 1)
		r.do(Command{At: deadline.Add(after), Finish: result("a", 1, agentapi.Exited, 0)})
		if got := *r.job("a").OnTime; got != want {
			t.Errorf("%v after the deadline, on time is %v", after, got)
		}
	}
}

func TestAStalePlanIsRejectedWithItsWholeCommand(t *testing.T) {
	for name, overtake := range map[string]func(*replay){
		"by another plan":       func(r *replay) { r.submit("rival", 1) },
		"by a change of a host": func(r *replay) { r.do(Command{Register: &Registration{Host: "h", Machine: api.Machine{CPUs: 1}}}) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newReplay(t)
			r.submit("a", 1)
			stale := []Command{
				{Submit: newJob("b", 1), Plan: r.place("b")},
				{Extend: &Extension{"a", deadline.Add(time.Hour)}, Plan: r.place("a")},
				{Submit: newJob("c", 1), Plan: &Plan{Host: "unknown", Assign: "c"}},
			}
			overtake(r)
			before := saved(t, r.View())
			for i, cmd := range stale {
				if err := r.try(cmd); !errors.Is(err, ErrStale) || saved(t, r.View()) != before {
					t.Errorf("command %d gave %v, and left\n%s", i, err, saved(t, r.View()))
				}
			}
		})
	}
}

func TestAKeyMakesOneJobForEachTenant(t *testing.T) {
	r := newReplay(t)
	submit := func(id api.JobID, tenant string) error {
		job := newJob(id, 1)
		job.Tenant, job.Key = tenant, "monday"
		return r.try(Command{Submit: job})
	}
	if first, again, other := submit("a", "ann"), submit("b", "ann"), submit("c", "bob"); first != nil || !errors.Is(again, ErrStale) || other != nil {
		t.Errorf("first: %v; again: %v; another tenant: %v", first, again, other)
	}
}

func TestHistoryKeepsTheLatestSuccessfulRuns(t *testing.T) {
	r := newReplay(t)
	for n, id := range "abcdefghijk" {
		r.submit(api.JobID(id), 1)
		run := result(api.JobID(id), 1, agentapi.Exited, 0)
		if run.CPUTime = api.CPUTime(n); n == 9 {
			run.ExitCode = 1
		}
		r.do(Command{Finish: run})
	}
	want := []api.CPUTime{2, 3, 4, 5, 6, 7, 8, 10}
	if got := r.View().History(r.job("k").Signature).Runs; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
