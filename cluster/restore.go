package cluster

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/access"
	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/format"
	"github.com/pacer-vm/pacer/cluster/internal/httpapi"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/cluster/internal/store"
)

// restoration is an operator's request for a restore.
type restoration struct {
	caller  state.Token
	past    *state.View
	missing map[blobs.Key]bool // those that the past needs and the store lacks
	force   bool
}

// Restore takes the cluster back to a snapshot. It does so between two terms, so
// that nothing is acknowledged while it works.
func (m members) Restore(ctx context.Context, packed io.Reader, o api.RestoreOptions) (restored api.Restored, err error) {
	r := restoration{caller: access.Caller(ctx), force: o.Force || o.DryRun}
	r.past, err = format.Unpack(packed, httpapi.MaxSnapshot)
	if err != nil {
		return restored, reject.Invalid("nothing was restored, since this is not a whole snapshot of Pacer's: %w", err)
	}
	r.missing, err = m.missingBlobs(ctx, r.past)
	if err != nil {
		return restored, fmt.Errorf("looking for the snapshot's blobs: %w", err)
	}
	// A trial comes first, so that a refusal does not interrupt the leader.
	_, restored, err = r.reconcile(m.store.View())
	if err != nil || o.DryRun {
		return restored, err
	}
	done := make(chan struct{})
	select {
	case m.betweenTerms <- func() {
		defer close(done)
		restored, err = m.replace(r)
	}:
		<-done
		return restored, err
	case <-ctx.Done():
		return restored, ctx.Err()
	}
}

func (s *Server) missingBlobs(ctx context.Context, view *state.View) (map[blobs.Key]bool, error) {
	missing := map[blobs.Key]bool{}
	view.VisitBlobs(func(tenant string, blob api.Blob) { missing[blobs.Key{Tenant: tenant, Digest: blob.Digest}] = true })
	stored, err := s.blobs.Before(ctx, time.Now().Add(api.MaxHorizon))
	for _, key := range stored {
		delete(missing, key)
	}
	return missing, err
}

// reconcile returns the state that is to replace the present one.
func (r restoration) reconcile(present *state.View) (*state.View, api.Restored, error) {
	now := time.Now().UTC()
	s := scheduler.New(now, r.past, scheduler.Config{})
	restored, _, err := scheduler.Step(now, s, r.caller, scheduler.Restore{Present: present, IsMissing: func(tenant string, blob api.Blob) bool {
		return r.missing[blobs.Key{Tenant: tenant, Digest: blob.Digest}]
	}})
	if err == nil && len(restored.Losses) > 0 && !r.force {
		err = fmt.Errorf("%w, since it has a cost: %s; a dry run lists all of that, and force accepts it", reject.ErrUnforced, scheduler.Summary(restored.Losses))
	}
	return s.Freeze(), restored, err
}

// replace sends the new state through the log. Raft's own Restore would be simpler, but it
// changes the leader before the others have anything, and a leader that is lost then differs for good.
func (s *Server) replace(r restoration) (api.Restored, error) {
	term := s.replica.raft.CurrentTerm()
	if err := s.catchUp(s.life, term); err != nil {
		return api.Restored{}, err
	}
	present := s.store.View()
	next, restored, err := r.reconcile(present)
	if err != nil {
		return restored, err
	}
	batches, err := store.RestoreBatches(term, present, next)
	for i := 0; i < len(batches) && err == nil; i++ {
		err = s.replica.Append(batches[i])(s.life)
	}
	return restored, err
}
