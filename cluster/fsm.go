package cluster

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/pacer-vm/pacer/cluster/internal/format"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/cluster/internal/store"
)

// fsm is the store as Raft sees it.
type fsm struct {
	store      *store.Store
	fail       func(error)
	halted     error
	unreadable error // why a snapshot could not be restored, which Raft does not pass on
}

// Apply returns any because Raft's interface does. It is an error, or nil.
func (m *fsm) Apply(entry *raft.Log) any {
	if m.halted != nil {
		return m.halted
	}
	err := m.store.Apply(entry.Index, entry.Term, entry.Data)
	if errors.Is(err, format.ErrUnreadable) {
		m.halted = fmt.Errorf("entry %d of the log: %w", entry.Index, err)
		m.fail(m.halted)
	}
	return err
}

// Snapshot refuses while the view is behind the log, since Raft would then discard entries that are not in it.
func (m *fsm) Snapshot() (raft.FSMSnapshot, error) {
	if m.store.Outdated() {
		return nil, errors.New("the state is yet to be migrated")
	}
	return snapshot{m.store.View()}, m.halted
}

func (m *fsm) Restore(r io.ReadCloser) error {
	m.unreadable = m.store.Restore(r)
	return m.unreadable
}

// snapshot is a frozen view, since Persist runs beside Apply.
type snapshot struct{ view *state.View }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := format.WriteSnapshot(sink, s.view); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
