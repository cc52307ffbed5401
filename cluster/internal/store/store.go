// Package store is a server's copy of the state. It applies the entries of the log, keeps the
// latest view for any goroutine to read, and tells those that are waiting of changes.
package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pacer-vm/pacer/cluster/internal/format"
	"github.com/pacer-vm/pacer/cluster/internal/format/format3"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// ErrStale rejects an entry that was decided on another state than it would be applied to.
var ErrStale = errors.New("the cluster changed while the decision was made")

// Store is safe for concurrent use, but for Apply and Restore, which one goroutine calls.
type Store struct {
	view atomic.Pointer[state.View]
	// old is the state for as long as the log has had only entries of format 3. The first of today's migrates it.
	old atomic.Pointer[format3.State]

	mu       sync.Mutex
	prepared map[*byte]Batch // by the first byte of its entry
	watchers map[Topic]chan struct{}
}

// New returns an empty store.
func New() *Store {
	s := &Store{prepared: map[*byte]Batch{}, watchers: map[Topic]chan struct{}{}}
	s.view.Store(state.New().Freeze())
	return s
}

// View returns the state as of the last entry.
func (s *Store) View() *state.View { return s.view.Load() }

// Batch is operations that are stored together, whole or not at all.
type Batch struct {
	Term    uint64 // of the leader that decided them
	Version uint64 // of the state that they were decided on
	Ops     []state.Op
	// Result, if it is set, is that state with the operations applied.
	Result *state.View
}

// Prepare returns the entry for a batch. Until forget is called, applying those very
// bytes adopts the batch's result, which spares a leader from doing everything twice.
func (s *Store) Prepare(b Batch) (entry []byte, forget func(), err error) {
	var encoded bytes.Buffer
	if err := format.Write(&encoded, format.Header{Term: b.Term, StateVersion: b.Version}, slices.Values(b.Ops)); err != nil {
		return nil, nil, err
	}
	entry = encoded.Bytes()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.prepared[&entry[0]] = b
	return entry, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.prepared, &entry[0])
	}, nil
}

// Apply carries out the entry that a leader appended at an index of the log, in a term.
//
// A leader that has been deposed and elected again may append what it decided before. That
// is why an entry names the term and the version that it was decided in.
func (s *Store) Apply(index, term uint64, entry []byte) error {
	version, err := format.VersionOf(entry)
	if err != nil {
		return err
	}
	if version == format3.Version {
		return s.applyOld(index, entry)
	}
	b, err := s.batchOf(entry)
	if err != nil {
		return err
	}
	if b.Term != term {
		return ErrStale
	}
	if old := s.old.Swap(nil); old != nil {
		s.replace(old.Migrate(b.Version))
		return nil
	}
	before := s.View()
	if b.Version != before.Version {
		return ErrStale
	}
	if b.Result == nil {
		next := before.Fork()
		next.Apply(b.Ops...)
		b.Result = next.Freeze()
	}
	if part, restoring := last(b.Ops).(state.RestorePart); restoring && part.Last {
		return s.finishRestore(b.Result)
	}
	s.view.Store(b.Result)
	s.notify(before, b)
	return nil
}

func last(ops []state.Op) state.Op {
	if len(ops) == 0 {
		return nil
	}
	return ops[len(ops)-1]
}

func (s *Store) batchOf(entry []byte) (Batch, error) {
	s.mu.Lock()
	b, found := s.prepared[&entry[0]]
	s.mu.Unlock()
	if found {
		return b, nil
	}
	header, err := format.Read(bytes.NewReader(entry), func(op state.Op) { b.Ops = append(b.Ops, op) })
	b.Term, b.Version = header.Term, header.StateVersion
	return b, err
}

func (s *Store) applyOld(index uint64, entry []byte) error {
	if s.View().Version == 0 {
		s.old.CompareAndSwap(nil, format3.New())
	}
	old := s.old.Load()
	if old == nil {
		return fmt.Errorf("%w: an entry of format 3 follows the upgrade", format.ErrUnreadable)
	}
	if err := old.Apply(index, entry); err != nil {
		return fmt.Errorf("%w: %w", format.ErrUnreadable, err)
	}
	return nil
}

// Outdated reports whether the state is yet to be migrated. A leader has that done by appending an empty
// batch whose version is the last index of the log. Until then the view may be behind, and cannot be saved.
func (s *Store) Outdated() bool { return s.old.Load() != nil }

// Migrated returns the view, migrated if it is outdated. It is for a server that is not running.
func (s *Store) Migrated(lastIndex uint64) *state.View {
	if old := s.old.Load(); old != nil {
		return old.Migrate(lastIndex)
	}
	return s.View()
}

// Restore replaces the state with a snapshot of Raft's, or leaves it as it was.
func (s *Store) Restore(r io.Reader) error {
	view, old, err := format.ReadSnapshot(r)
	if err == nil {
		s.old.Store(old)
		s.replace(view)
	}
	return err
}

// RestoreBatches returns the batches that replace the present state with next. The last does so at
// once on each server, and only if nothing has come between them.
func RestoreBatches(term uint64, present, next *state.View) (batches []Batch, err error) {
	const partSize = 64 << 10 // so that a follower that is behind gets many of them in time
	var packed bytes.Buffer
	if err := format.Pack(&packed, next); err != nil {
		return nil, err
	}
	parts := slices.Collect(slices.Chunk(packed.Bytes(), partSize))
	for i, data := range parts {
		part := state.RestorePart{First: i == 0, Last: i == len(parts)-1, Data: data}
		batches = append(batches, Batch{Term: term, Version: present.Version + uint64(i), Ops: []state.Op{part}})
	}
	return batches, nil
}

func (s *Store) finishRestore(staged *state.View) error {
	view, err := format.Unpack(bytes.NewReader(bytes.Join(staged.Restoring, nil)), math.MaxInt64)
	if err != nil {
		return fmt.Errorf("%w: %w", format.ErrUnreadable, err)
	}
	next := view.Fork()
	next.Renumber(max(view.Version, staged.Version) + 1)
	s.replace(next.Freeze())
	return nil
}
