package chaos

import (
	"fmt"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/wait"
)

// judge runs the checks, and says how much each had to go on.
func (t *trial) judge(jobs []api.Job) {
	events := t.history.events()
	states, restarted, lists, total := map[api.State]int{}, map[api.JobID]time.Duration{}, int64(0), 0
	for _, job := range jobs {
		states[job.State]++
	}
	for _, e := range events {
		if e.kind == started && e.attempt > 1 {
			restarted[e.id] = e.until
		}
	}
	for _, h := range t.hosts {
		lists += h.lists.Load()
	}
	for _, n := range t.dealt {
		total += n
	}
	stale := count(events, func(e event) bool {
		at, again := restarted[e.id]
		return e.kind == finished && e.attempt == 1 && again && at < e.from
	})
	t.Logf("%d faults, after which the leader had changed %d times: %v", total, t.usurps, t.dealt)
	t.Logf("%d jobs are left: %v", len(jobs), states)
	if states[api.Succeeded] == 0 {
		t.Error("no job succeeded, so the checks show little")
	}

	t.verdict(linearizable(events), "linearizable: %d events, %d of them refusals and %d with no answer",
		len(events), count(events, func(e event) bool { return e.kind == refused }), count(events, func(e event) bool { return e.unknown }))
	t.verdict(lost(events, jobs), "no acknowledged job lost: %d acknowledged, %d dropped by restores", len(ids(events, submitted)), len(ids(events, dropped)))
	t.verdict(secondResults(events), "no second result: %d sights of ended jobs, %d results sent after a retry had started",
		count(events, func(e event) bool { return e.result != "" }), stale)
	t.verdict(extraStarts(events), "no job started more often than it may: %d starts, %d of jobs with no retry, %d retries",
		count(events, func(e event) bool { return e.kind == started }), count(events, func(e event) bool { return e.kind == started && e.retries == 0 }), len(restarted))
	t.verdict(t.overReservations(), "no host over-reserved: %d lists of assignments", lists)
	outputs, err := t.readOutputs(jobs)
	t.verdict(err, "every output is its result's: %d read back", outputs)
	t.verdict(t.converge(), "all %d replicas equal", len(t.servers))
}

func (t *trial) verdict(err error, format string, args ...any) {
	t.Helper()
	if claim := fmt.Sprintf(format, args...); err != nil {
		t.Errorf("FAILED %s\n%.8000v", claim, err)
	} else {
		t.Log("ok " + claim)
	}
}

func (t *trial) overReservations() error {
	for _, h := range t.hosts {
		if err := h.overReserved.Load(); err != nil {
			return *err
		}
	}
	return nil
}

func (t *trial) readOutputs(jobs []api.Job) (n int, err error) {
	for _, job := range jobs {
		if job.ExitCode == nil || len(job.Spec.Outputs) == 0 {
			continue
		}
		if len(job.Outputs) == 0 {
			return n, fmt.Errorf("job %s has no output", job.ID)
		}
		text := insist(t.T, func() (string, error) {
			var text strings.Builder
			err := t.operator.Output(t.Context(), job.ID, job.Outputs[0], &text)
			return text.String(), err
		})
		n++
		if text != job.Reason {
			return n, fmt.Errorf("the result of %s has the output of %s", job.Reason, text)
		}
	}
	return n, nil
}

// converge gives followers time to catch up.
func (t *trial) converge() error {
	for giveUp := time.Now().Add(patience); ; wait.For(t.Context(), retryEvery) {
		status := insist(t.T, func() (api.Cluster, error) { return t.operator.Cluster(t.Context(), true) })
		if err := diverged(status, len(t.servers)); err == nil || time.Now().After(giveUp) {
			return err
		}
	}
}
