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
	historyKept  = 400 * 24 * time.Hour // long enough for a yearly job
)

// collect forgets the jobs that ended longer ago than the retention. Then it deletes
// the blobs that nothing needs and that are as old.
func (l *Leader) collect(ctx context.Context) error {
	const batch = 500 // records in one command
	at, view := now(), l.State.View()
	finished, histories := map[api.JobID]time.Time{}, map[string]time.Time{}
	for job := range view.JobsAfter(0) {
		if job.State.Final() {
			finished[job.ID] = *job.FinishedAt
		}
	}
	for history := range view.Histories() {
		histories[history.Signature] = history.UpdatedAt
	}

	var errs []error
	for jobs := range slices.Chunk(oldest(finished, at.Add(-l.Retention), MaxFinished), batch) {
		errs = append(errs, l.propose(ctx, state.Command{Collect: &state.Collection{Jobs: jobs}}))
	}
	for signatures := range slices.Chunk(oldest(histories, at.Add(-historyKept), maxHistories), batch) {
		errs = append(errs, l.propose(ctx, state.Command{Collect: &state.Collection{Histories: signatures}}))
	}
	var entries []string
	for entry := range view.AuditAfter("") {
		entries = append(entries, entry.ID)
	}
	for ids := range slices.Chunk(entries[:max(0, len(entries)-maxAudit)], batch) {
		errs = append(errs, l.propose(ctx, state.Command{Collect: &state.Collection{Audit: ids}}))
	}
	l.consolesMu.Lock()
	maps.DeleteFunc(l.consoles, func(id api.JobID, _ *console) bool {
		job, found := l.State.View().Job(id)
		return !found || job.State.Final() && at.Sub(*job.FinishedAt) > time.Minute
	})
	l.consolesMu.Unlock()
	return errors.Join(append(errs, l.sweep(ctx, at.Add(-l.Retention), ""))...)
}

// oldest returns the keys whose times are before cutoff, and as many more as
// leaves no more than keep.
func oldest[Key comparable](times map[Key]time.Time, cutoff time.Time, keep int) []Key {
	keys := slices.SortedFunc(maps.Keys(times), func(a, b Key) int { return times[a].Compare(times[b]) })
	n, _ := slices.BinarySearchFunc(keys, cutoff, func(k Key, t time.Time) int { return times[k].Compare(t) })
	return keys[:max(n, len(keys)-keep)]
}

// sweep deletes the blobs from before cutoff that no job and no image needs: one
// tenant's, or with "" everyone's.
func (l *Leader) sweep(ctx context.Context, cutoff time.Time, tenant string) error {
	const atOnce = 1000 // submissions wait meanwhile
	old, err := l.Blobs.Before(ctx, cutoff)
	old = slices.DeleteFunc(old, func(key blobs.Key) bool { return tenant != "" && key.Tenant != tenant })
	for some := range slices.Chunk(unneeded(l.State.View(), old), atOnce) {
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

func unneeded(view state.View, keys []blobs.Key) []blobs.Key {
	if len(keys) == 0 {
		return nil
	}
	needed := map[blobs.Key]bool{}
	for job := range view.JobsAfter(0) {
		for _, blob := range job.Blobs() {
			needed[blobs.Key{Tenant: job.Tenant, Digest: blob.Digest}] = true
		}
	}
	for image := range view.AllImages() {
		needed[blobs.Key{Tenant: image.Tenant, Digest: image.Digest}] = true
	}
	return slices.DeleteFunc(keys, func(key blobs.Key) bool { return needed[key] })
}
