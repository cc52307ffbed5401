package cluster

import (
	"errors"
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// fsm is the state as Raft sees it.
type fsm struct {
	state      *state.State
	fail       func(error)
	halted     error
	unreadable error // why a snapshot could not be restored, which Raft does not pass on
}

// Apply returns any because Raft's interface does. It is an error, or nil.
func (m *fsm) Apply(entry *raft.Log) any {
	if m.halted != nil {
		return m.halted
	}
	err := m.state.Apply(entry.Index, entry.Data)
	if errors.Is(err, state.ErrUnreadable) {
		m.halted = fmt.Errorf("entry %d of the log: %w", entry.Index, err)
		m.fail(m.halted)
	}
	return err
}

// Snapshot refuses once it has halted: that snapshot would let Raft
// discard entries that were never applied.
func (m *fsm) Snapshot() (raft.FSMSnapshot, error) { return snapshot{m.state.View()}, m.halted }

func (m *fsm) Restore(r io.ReadCloser) error {
	m.unreadable = m.state.Restore(r)
	return m.unreadable
}

// snapshot is an unchanging view, since Persist runs beside Apply.
type snapshot struct{ view state.View }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.view.Save(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
