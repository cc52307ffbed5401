package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/store"
)

// timeout is how long Raft goes without hearing from a leader. It finds out in one
// to three times this, and an election that is split takes as long again.
const timeout = 500 * time.Millisecond

// replica is this server's copy of the log.
type replica struct {
	store     logStore
	snapshots raft.SnapshotStore
	logger    hclog.Logger
	used      bool // it had a log when it was opened
	fail      func(error)

	raft  *raft.Raft // nil until it is started
	state *store.Store
}

// openReplica calls fail if it cannot store or read what it must.
func openReplica(dir string, log *slog.Logger, fail func(error)) (r *replica, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// Raft logs an error at every try of a server that is down, and Pacer says once
	// what matters.
	r = &replica{fail: fail, logger: hclog.FromStandardLogger(slog.NewLogLogger(log.Handler(), slog.LevelDebug), &hclog.LoggerOptions{Name: "raft", Level: hclog.Warn})}
	r.store, err = openStore(filepath.Join(dir, logFile), fail)
	if err != nil {
		return nil, err
	}
	r.snapshots, err = raft.NewFileSnapshotStoreWithLogger(dir, 2, r.logger)
	if err == nil {
		r.used, err = raft.HasExistingState(r.store, r.store, r.snapshots)
	}
	if err != nil {
		return nil, errors.Join(err, r.store.Close())
	}
	return r, nil
}

func (r *replica) config(self identity) *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = raft.ServerID(self.ID), r.logger
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = timeout+time.Millisecond, timeout+time.Millisecond, timeout
	config.BatchApplyCh, config.MaxAppendEntries = true, 256 // so rounds that wait are one flush
	config.SnapshotInterval, config.ShutdownOnRemove = 30*time.Second, false
	return config
}

// only is the membership of a cluster that has this server alone.
func only(self identity) raft.Configuration {
	return raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(self.ID), Address: raft.ServerAddress(self.Address)}}}
}

// newTransport does not pipeline. Raft stops reading a pipeline's answers at the first
// refusal, and its sender may then block for good: that follower gets no more entries
// from this leader, and the leader cannot shut down (hashicorp/raft#612).
func newTransport(peers raft.StreamLayer, logger hclog.Logger) *raft.NetworkTransport {
	return raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{Stream: peers, Logger: logger, MaxPool: 3, MaxRPCsInFlight: 1, Timeout: 3 * time.Second})
}

// start founds a cluster, unless the server has a log or is joining one.
func (r *replica) start(self identity, s *store.Store, peers raft.StreamLayer) error {
	transport := newTransport(peers, r.logger)
	if !r.used && !self.Joining {
		if err := raft.BootstrapCluster(r.config(self), r.store, r.store, r.snapshots, transport, only(self)); err != nil {
			return errors.Join(err, transport.Close())
		}
	}
	r.state = s
	states := &fsm{store: s, fail: r.fail}
	if err := surviving(func() (err error) {
		r.raft, err = raft.NewRaft(r.config(self), states, r.store, r.store, guardedSnapshots{r.snapshots, r.fail}, transport)
		return err
	}); err != nil {
		return errors.Join(damaged(errors.Join(err, states.unreadable)), transport.Close())
	}
	return nil
}

// campaign has the only voter stop waiting for a leader. Raft has no call to start
// an election, but holds one at once when this timeout is shortened.
func (r *replica) campaign() error {
	config := r.raft.ReloadableConfig()
	config.HeartbeatTimeout = timeout
	return r.raft.ReloadConfig(config)
}

// servers returns the latest membership that this server knows of.
func (r *replica) servers() []raft.Server { return r.raft.GetConfiguration().Configuration().Servers }

// place returns a server's entry in the membership, or none, and whether it has the
// only vote.
func (r *replica) place(id string) (self raft.Server, alone bool) {
	servers := r.servers()
	if i := slices.IndexFunc(servers, func(s raft.Server) bool { return string(s.ID) == id }); i >= 0 {
		self = servers[i]
	}
	return self, !slices.ContainsFunc(servers, func(s raft.Server) bool { return s != self && s.Suffrage == raft.Voter })
}

// await waits for Raft, which may never answer once the server has failed.
func await(ctx context.Context, future raft.Future) error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	select {
	case err := <-done:
		if err != nil {
			return fmt.Errorf("%w: %w", api.ErrUnavailable, err)
		}
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", api.ErrUnavailable, context.Cause(ctx))
	}
}

// Append implements leader.Log.
func (r *replica) Append(b store.Batch) func(context.Context) error {
	entry, forget, err := r.state.Prepare(b)
	if err != nil {
		return func(context.Context) error { return err }
	}
	future := r.raft.ApplyLog(raft.Log{Data: entry, Extensions: checksum(entry)}, 10*time.Second)
	return func(ctx context.Context) error {
		defer forget()
		if err := await(ctx, future); err != nil {
			return err
		}
		rejection, _ := future.Response().(error)
		return rejection
	}
}

// handOver spares the others an election's wait.
func (r *replica) handOver() {
	if r.raft.State() == raft.Leader && len(r.servers()) > 1 {
		_ = r.raft.LeadershipTransfer().Error() // they elect one anyway
	}
}

// close may take a snapshot first, so that the next start has little to replay.
func (r *replica) close(snapshot bool) error {
	if r.raft == nil {
		return r.store.Close()
	}
	if snapshot {
		_ = r.raft.Snapshot().Error() // there may be nothing new, and the log has it all
	}
	return errors.Join(r.raft.Shutdown().Error(), r.store.Close())
}
