package leader

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// What is kept whatever the retention, so that the state stays bounded.
const (
	MaxFinished  = 100_000
	maxHistories = 100_000
	historyKept  = 400 * 24 * time.Hour // long enough for a yearly job
)

// Collect forgets the jobs that ended longer ago than retention. Then it deletes
// the blobs that nothing needs and that are as old.
func (l *Leader) Collect(ctx context.Context, retention time.Duration) error {
	const batch = 5000 // records in one command
	at, view := now(), l.state.View()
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
	for jobs := range slices.Chunk(oldest(finished, at.Add(-retention), MaxFinished), batch) {
		errs = append(errs, l.log.Propose(ctx, state.Command{At: at, Collect: &state.Collection{Jobs: jobs}}))
	}
	for signatures := range slices.Chunk(oldest(histories, at.Add(-historyKept), maxHistories), batch) {
		errs = append(errs, l.log.Propose(ctx, state.Command{At: at, Collect: &state.Collection{Histories: signatures}}))
	}
	l.mu.Lock()
	maps.DeleteFunc(l.consoles, func(id api.JobID, _ *console) bool {
		job, found := l.state.View().Job(id)
		return !found || job.State.Final() && at.Sub(*job.FinishedAt) > time.Minute
	})
	l.mu.Unlock()
	return errors.Join(append(errs, l.sweep(at.Add(-retention)))...)
}

// oldest returns the keys whose times are before cutoff, and as many more as
// leaves no more than keep.
func oldest[Key comparable](times map[Key]time.Time, cutoff time.Time, keep int) []Key {
	keys := slices.SortedFunc(maps.Keys(times), func(a, b Key) int { return times[a].Compare(times[b]) })
	n, _ := slices.BinarySearchFunc(keys, cutoff, func(k Key, t time.Time) int { return times[k].Compare(t) })
	return keys[:max(n, len(keys)-keep)]
}

// sweep deletes the blobs from before cutoff that no job and no image needs.
func (l *Leader) sweep(cutoff time.Time) error {
	old, err := l.blobs.Before(cutoff)
	if old = unneeded(l.state.View(), old); err != nil || len(old) == 0 {
		return err
	}
	// Only a submission or an import can come to need an old blob, and both hold this.
	l.planning.Lock()
	defer l.planning.Unlock()
	for _, digest := range unneeded(l.state.View(), old) {
		err = errors.Join(err, l.blobs.Remove(digest, cutoff))
	}
	return err
}

func unneeded(view state.View, digests []api.Digest) []api.Digest {
	if len(digests) == 0 {
		return nil
	}
	needed := map[api.Digest]bool{}
	for job := range view.JobsAfter(0) {
		for _, blob := range job.Blobs() {
			needed[blob.Digest] = true
		}
	}
	for image := range view.AllImages() {
		needed[image.Digest] = true
	}
	return slices.DeleteFunc(digests, func(d api.Digest) bool { return needed[d] })
}
