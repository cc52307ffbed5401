package leader

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// What is kept whatever the retention, so that the state stays bounded.
const (
	MaxFinished  = 100_000
	maxHistories = 100_000
	maxAudit     = 100_000
	maxEvents    = 300_000
	historyKept  = 400 * 24 * time.Hour // long enough for a yearly job
)

// collect forgets the jobs that ended longer ago than the retention. Then it deletes
// the blobs that nothing needs and that are as old.
func (l *Leader) collect(ctx context.Context) error {
	const batch = 500 // records in one command
	at, view := now(), l.State.View()
	var finished []aged[api.JobID]
	var histories []aged[string]
	for job := range view.JobsAfter(0) {
		if job.State.Final() {
			finished = append(finished, aged[api.JobID]{job.ID, *job.FinishedAt, weight(job)})
		}
	}
	for history := range view.Histories() {
		histories = append(histories, aged[string]{history.Signature, history.UpdatedAt, 1})
	}

	var errs []error
	for jobs := range slices.Chunk(oldest(finished, at.Add(-l.Retention), MaxFinished), batch) {
		errs = append(errs, l.propose(ctx, state.Command{Collect: &state.Collection{Jobs: jobs}}))
	}
	for signatures := range slices.Chunk(oldest(histories, at.Add(-historyKept), maxHistories), batch) {
		errs = append(errs, l.propose(ctx, state.Command{Collect: &state.Collection{Histories: signatures}}))
	}
	for keys := range slices.Chunk(surplusRuns(view), batch) {
		errs = append(errs, l.propose(ctx, state.Command{Collect: &state.Collection{Runs: keys}}))
	}
	for keys := range slices.Chunk(surplusOutages(view), batch) {
		errs = append(errs, l.propose(ctx, state.Command{Collect: &state.Collection{Outages: keys}}))
	}
	var events, days []string
	for event := range view.EventsAfter("") {
		events = append(events, event.ID)
	}
	for ids := range slices.Chunk(events[:max(0, len(events)-maxEvents)], batch) {
		errs = append(errs, l.propose(ctx, state.Command{Collect: &state.Collection{Events: ids}}))
	}
	for day := range view.DaysFrom("") {
		if day.Key > at.Add(-historyKept).Format(time.DateOnly) {
			break
		}
		days = append(days, day.Key)
	}
	for keys := range slices.Chunk(days, batch) {
		errs = append(errs, l.propose(ctx, state.Command{Collect: &state.Collection{Days: keys}}))
	}
	var entries []string
	for entry := range view.AuditAfter("") {
		entries = append(entries, entry.ID)
	}
	for ids := range slices.Chunk(entries[:max(0, len(entries)-maxAudit)], batch) {
		errs = append(errs, l.propose(ctx, state.Command{Collect: &state.Collection{Audit: ids}}))
	}
	l.manifests.forget()
	l.consolesMu.Lock()
	maps.DeleteFunc(l.consoles, func(id api.JobID, _ *console) bool {
		job, found := l.State.View().Job(id)
		return !found || job.State.Final() && at.Sub(*job.FinishedAt) > time.Minute
	})
	l.consolesMu.Unlock()
	return errors.Join(append(errs, l.sweep(ctx, at.Add(-l.Retention), ""))...)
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

// sweep deletes the blobs from before cutoff that no job and no image needs: one
// tenant's, or with "" everyone's.
func (l *Leader) sweep(ctx context.Context, cutoff time.Time, tenant string) error {
	const atOnce = 1000 // submissions wait meanwhile
	old, err := l.Blobs.Before(ctx, cutoff)
	old = slices.DeleteFunc(old, func(key blobs.Key) bool { return tenant != "" && key.Tenant != tenant })
	if old = unneeded(l.State.View(), old); len(old) > 0 {
		// Those from before this state began are for a snapshot that is yet to be restored.
		inherited, err := l.Blobs.Before(ctx, founded(l.State.View()))
		if err != nil {
			return err
		}
		keep := map[blobs.Key]bool{}
		for _, key := range inherited {
			keep[key] = true
		}
		old = slices.DeleteFunc(old, func(key blobs.Key) bool { return keep[key] })
	}
	for some := range slices.Chunk(old, atOnce) {
		var removals errgroup.Group
		removals.SetLimit(16)
		l.pinning.Lock()
		for _, key := range unneeded(l.State.View(), some) {
			removals.Go(func() error { return l.Blobs.Remove(ctx, key, cutoff) })
		}
		err = errors.Join(err, removals.Wait())
		l.pinning.Unlock()
	}
	return err
}

// founded is when the first token was made, which no blob of this state can predate.
func founded(view state.View) time.Time {
	const slack = time.Minute // for the store's own clock
	first := now()
	for token := range view.Tokens("") {
		if token.CreatedAt.Before(first) {
			first = token.CreatedAt
		}
	}
	return first.Add(-slack)
}

func unneeded(view state.View, keys []blobs.Key) []blobs.Key {
	if len(keys) == 0 {
		return nil
	}
	needed := map[blobs.Key]bool{}
	for job := range view.Records() {
		for _, blob := range job.Blobs() {
			needed[blobs.Key{Tenant: job.Tenant, Digest: blob.Digest}] = true
		}
	}
	for image := range view.AllImages() {
		needed[blobs.Key{Tenant: image.Tenant, Digest: image.Digest}] = true
	}
	return slices.DeleteFunc(keys, func(key blobs.Key) bool { return needed[key] })
}
