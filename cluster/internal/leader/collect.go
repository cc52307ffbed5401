package leader

import (
	"context"
	"errors"
	"iter"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// What is kept whatever the retention, so that the state stays bounded.
const (
	maxFinished  = 100_000
	maxHistories = 100_000
	maxAudit     = 100_000
	maxEvents    = 300_000
	historyKept  = 400 * 24 * time.Hour // long enough for a yearly job
)

// collect forgets the jobs that ended longer ago than the retention, and whatever else there is too
// much of. Then it deletes the blobs that nothing needs and that are as old.
func (l *Leader) collect(ctx context.Context) error {
	at := now()
	var errs []error
	for _, old := range l.garbage(l.State.View(), at) {
		errs = append(errs, l.propose(ctx, state.Command{Collect: &old}))
	}
	l.manifests.forget()
	l.closeConsoles(at)
	return errors.Join(append(errs, l.sweep(ctx, at.Add(-l.Retention), ""))...)
}

// garbage returns what is to be forgotten, in parts that each fit in a command.
func (l *Leader) garbage(view state.View, at time.Time) (parts []state.Collection) {
	const batch = 500
	finished := map[string][]aged[api.JobID]{}
	for job := range view.JobsAfter(0) {
		if job.State.Final() {
			finished[job.Tenant] = append(finished[job.Tenant], aged[api.JobID]{job.ID, *job.FinishedAt, weight(job)})
		}
	}
	var weights []int
	for _, jobs := range finished {
		total := 0
		for _, job := range jobs {
			total += job.weight
		}
		weights = append(weights, total)
	}
	for _, jobs := range finished {
		for jobs := range slices.Chunk(oldest(jobs, at.Add(-l.Retention), fairShare(weights, maxFinished)), batch) {
			parts = append(parts, state.Collection{Jobs: jobs})
		}
	}

	var histories []aged[string]
	for history := range view.Histories() {
		histories = append(histories, aged[string]{history.Signature, history.UpdatedAt, 1})
	}
	var days []string
	for day := range view.DaysFrom("") {
		if day.Key > at.Add(-historyKept).Format(time.DateOnly) {
			break
		}
		days = append(days, day.Key)
	}
	add := func(keys []string, of func([]string) state.Collection) {
		for some := range slices.Chunk(keys, batch) {
			parts = append(parts, of(some))
		}
	}
	outages := surplus(view.Outages(), api.MaxOutages, func(o state.Outage) string { return o.Key })
	events := surplus(view.EventsAfter(""), maxEvents, func(e api.Event) string { return e.ID })
	audit := surplus(view.AuditAfter(""), maxAudit, func(e api.AuditEntry) string { return e.ID })
	add(oldest(histories, at.Add(-historyKept), maxHistories), func(keys []string) state.Collection { return state.Collection{Histories: keys} })
	add(surplusRuns(view), func(keys []string) state.Collection { return state.Collection{Runs: keys} })
	add(outages, func(keys []string) state.Collection { return state.Collection{Outages: keys} })
	add(events, func(keys []string) state.Collection { return state.Collection{Events: keys} })
	add(days, func(keys []string) state.Collection { return state.Collection{Days: keys} })
	add(audit, func(keys []string) state.Collection { return state.Collection{Audit: keys} })
	return parts
}

// surplus returns the keys of all but the last so many records.
func surplus[Record any](records iter.Seq[Record], keep int, key func(Record) string) (keys []string) {
	for record := range records {
		keys = append(keys, key(record))
	}
	return keys[:max(0, len(keys)-keep)]
}

// aged is a record that may be collected.
type aged[Key any] struct {
	key    Key
	at     time.Time
	weight int
}

// weight counts a job with many tasks or files, or a long command as several.
func weight(job state.Job) int {
	const usual, perFile = 4096, 300 // bytes
	size := perFile * (len(job.Spec.AllInputs()) + len(job.Spec.Outputs) + len(job.Outputs))
	for _, word := range slices.AppendSeq(slices.AppendSeq(slices.Clone(job.Spec.Command), maps.Keys(job.Spec.Env)), maps.Values(job.Spec.Env)) {
		size += len(word)
	}
	for _, stage := range job.Stages {
		size += usual*stage.Tasks + perFile*stage.Files
	}
	return 1 + size/usual
}

// oldest returns the keys of the records from before cutoff, and of as many more as
// leaves a weight of no more than keep.
func oldest[Key any](records []aged[Key], cutoff time.Time, keep int) (keys []Key) {
	slices.SortFunc(records, func(a, b aged[Key]) int { return b.at.Compare(a.at) })
	for _, r := range records {
		if keep -= r.weight; keep < 0 || r.at.Before(cutoff) {
			keys = append(keys, r.key)
		}
	}
	return keys
}

// fairShare returns the most that each tenant may keep, if they may keep a limit together. So it is
// the tenant with the most ended jobs that loses its oldest, and none can push out another's results.
func fairShare(weights []int, limit int) int {
	for i, weight := range slices.Sorted(slices.Values(weights)) {
		if share := limit / (len(weights) - i); weight > share {
			return share
		}
		limit -= weight
	}
	return math.MaxInt
}
