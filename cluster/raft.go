package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// firstServer is the Raft identity of the server that starts a cluster.
const firstServer = "server-1"

// timeout is how long Raft goes without hearing from a leader.
const timeout = 300 * time.Millisecond

// replica is this server's copy of the log and the state.
type replica struct {
	raft  *raft.Raft
	store *raftboltdb.BoltStore
}

// openStore opens the log. Its lock keeps a second server out of the directory.
func openStore(dir string) (*raftboltdb.BoltStore, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	store, err := raftboltdb.New(raftboltdb.Options{
		Path: filepath.Join(dir, "log.db"),
		// The free list can be rebuilt, and writing it slows every commit.
		BoltOptions: &bbolt.Options{Timeout: time.Second, NoFreelistSync: true, FreelistType: bbolt.FreelistMapType},
	})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, errors.New("another Pacer is using it")
	}
	return store, err
}

// openReplica starts Raft as the cluster's only voter, which needs no network.
// It calls fail if it meets a command that it cannot read.
func openReplica(dir string, s *state.State, log *slog.Logger, fail func(error)) (*replica, error) {
	store, err := openStore(dir)
	if err != nil {
		return nil, err
	}
	config := raft.DefaultConfig()
	config.LocalID = firstServer
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = timeout+time.Millisecond, timeout+time.Millisecond, timeout
	config.Logger = hclog.FromStandardLogger(slog.NewLogLogger(log.Handler(), slog.LevelError), &hclog.LoggerOptions{Name: "raft", Level: hclog.Error})
	address, transport := raft.NewInmemTransport(firstServer)

	r := &replica{store: store}
	snapshots, err := raft.NewFileSnapshotStoreWithLogger(dir, 2, config.Logger)
	if err == nil {
		err = raft.BootstrapCluster(config, store, store, snapshots, transport, raft.Configuration{
			Servers: []raft.Server{{ID: config.LocalID, Address: address}},
		})
	}
	if err == nil || errors.Is(err, raft.ErrCantBootstrap) { // it has been started before
		r.raft, err = raft.NewRaft(config, &machine{state: s, fail: fail}, store, store, snapshots, transport)
	}
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return r, nil
}

// lead returns when this server is the leader and has applied the whole log.
func (r *replica) lead(ctx context.Context) error {
	// The only voter has no leader to wait for. Raft has no call to start an
	// election, but holds one at once when this timeout is shortened.
	config := r.raft.ReloadableConfig()
	config.HeartbeatTimeout = timeout
	if err := r.raft.ReloadConfig(config); err != nil {
		return err
	}
	for r.raft.Barrier(0).Error() != nil {
		select {
		case <-ctx.Done():
		case <-time.After(10 * time.Millisecond):
			continue
		}
		break
	}
	return context.Cause(ctx)
}

// Propose implements leader.Log.
func (r *replica) Propose(ctx context.Context, cmd state.Command) error {
	data, err := cmd.Encode()
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	future := r.raft.Apply(data, 10*time.Second)
	if err := future.Error(); err != nil {
		return fmt.Errorf("%w: writing to the log: %w", api.ErrUnavailable, err)
	}
	verdict, _ := future.Response().(error)
	return verdict
}

// close takes a snapshot first, so that the next start has little to replay.
func (r *replica) close() error {
	err := r.raft.Snapshot().Error()
	if errors.Is(err, raft.ErrNothingNewToSnapshot) {
		err = nil
	}
	return errors.Join(err, r.raft.Shutdown().Error(), r.store.Close())
}

// machine is the state as Raft sees it.
type machine struct {
	state  *state.State
	fail   func(error)
	halted error
}

// Apply returns any because Raft's interface does. It is an error, or nil.
func (m *machine) Apply(entry *raft.Log) any {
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

// Snapshot refuses once the machine has halted: that snapshot would let Raft
// discard entries that were never applied.
func (m *machine) Snapshot() (raft.FSMSnapshot, error) { return snapshot{m.state.View()}, m.halted }

func (m *machine) Restore(r io.ReadCloser) error { return m.state.Restore(r) }

// snapshot is an unchanging view, since Persist runs beside Apply.
type snapshot struct{ view state.View }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.view.Save(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
