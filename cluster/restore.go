package cluster

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/httpapi"
	"github.com/pacer-vm/pacer/cluster/internal/leader"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// Restore takes the cluster back to a snapshot. It does so between two offices, so
// that nothing is acknowledged while it works.
func (m members) Restore(ctx context.Context, packed io.Reader, o api.RestoreOptions) (api.Restored, error) {
	past, err := state.Unpack(packed, httpapi.MaxSnapshot)
	if err != nil {
		return api.Restored{}, leader.Invalid("nothing was restored, since this is not a whole snapshot of Pacer's: %w", err)
	}
	missing, err := m.missingBlobs(ctx, past.View())
	if err != nil {
		return api.Restored{}, fmt.Errorf("looking for the snapshot's blobs: %w", err)
	}
	r := restoration{past: past, missing: missing, force: o.Force || o.DryRun, entry: *leader.Audit(ctx, "cluster.restore", "")}
	// A trial comes first, so that a refusal does not interrupt the leader.
	if _, restored, err := r.reconcile(m.state.View()); err != nil || o.DryRun {
		return restored, err
	}
	var restored api.Restored
	done := make(chan struct{})
	select {
	case m.vacancy <- func() {
		defer close(done)
		restored, err = m.replace(r)
	}:
		<-done
		return restored, err
	case <-ctx.Done():
		return restored, ctx.Err()
	}
}

// missingBlobs returns those that a state needs and the store lacks.
func (s *Server) missingBlobs(ctx context.Context, view state.View) (map[blobs.Key]bool, error) {
	missing := map[blobs.Key]bool{}
	for tenant, blob := range view.Blobs() {
		missing[blobs.Key{Tenant: tenant, Digest: blob.Digest}] = true
	}
	stored, err := s.blobs.Before(ctx, time.Now().Add(api.MaxHorizon))
	for _, key := range stored {
		delete(missing, key)
	}
	return missing, err
}

// restoration is an operator's request for a restore.
type restoration struct {
	past    *state.State
	missing map[blobs.Key]bool
	force   bool
	entry   api.AuditEntry
}

// reconcile returns the state that is to replace the present one.
func (r restoration) reconcile(present state.View) (*state.State, api.Restored, error) {
	next := r.past.Fork()
	restored := next.Reconcile(time.Now().UTC(), present, func(tenant string, blob api.Blob) bool {
		return r.missing[blobs.Key{Tenant: tenant, Digest: blob.Digest}]
	})
	if len(restored.Losses) > 0 && !r.force {
		return nil, restored, fmt.Errorf("%w, since it has a cost: %s; a dry run lists all of that, and force accepts it",
			httpapi.ErrUnconsented, summary(restored.Losses))
	}
	return next, restored, nil
}

// summary names the first few losses.
func summary(losses []api.Loss) string {
	const most = 20
	var named []string
	for _, loss := range losses[:min(most, len(losses))] {
		named = append(named, loss.String())
	}
	if len(losses) > most {
		named = append(named, fmt.Sprintf("and %d more", len(losses)-most))
	}
	return strings.Join(named, "; ")
}

// replace sends the new state through the log. Raft's own Restore would be simpler, but it
// changes the leader before the others have anything, and a leader that is lost then differs for good.
func (s *Server) replace(r restoration) (api.Restored, error) {
	term := s.replica.raft.CurrentTerm()
	if err := await(s.life, s.replica.raft.Barrier(0)); err != nil {
		return api.Restored{}, err
	}
	present, index := s.state.View(), s.replica.raft.LastIndex()
	if s.replica.raft.CurrentTerm() != term {
		return api.Restored{}, api.ErrUnavailable
	}
	next, restored, err := r.reconcile(present)
	if err != nil {
		return restored, err
	}
	r.entry.Target = summary(restored.Losses)
	commands, err := state.RestoreCommands(time.Now().UTC(), next.View(), index+1, r.entry)
	if err != nil {
		return restored, err
	}
	const atOnce = 32
	for some := range slices.Chunk(commands, atOnce) {
		if err := s.replica.Append(some)(s.life); err != nil {
			return restored, err
		}
	}
	return restored, nil
}
