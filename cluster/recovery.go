package cluster

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/httpapi"
	"github.com/pacer-vm/pacer/cluster/internal/leader"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// Restore takes the cluster back to a snapshot. It does so between two offices, so
// that nothing is acknowledged while it works.
func (m members) Restore(ctx context.Context, packed io.Reader) (restored api.Restored, err error) {
	past, err := readSnapshot(packed)
	if err != nil {
		return restored, leader.Invalid("nothing was restored, since this is not a whole snapshot of Pacer's: %w", err)
	}
	done, entry := make(chan error, 1), leader.Audit(ctx, "cluster.restore", "")
	select {
	case m.vacancy <- func() { done <- m.replace(past, entry, &restored) }:
		err = <-done
	case <-ctx.Done():
		err = ctx.Err()
	}
	return restored, err
}

func readSnapshot(packed io.Reader) (*state.State, error) {
	unpacked, err := gzip.NewReader(packed)
	if err != nil {
		return nil, err
	}
	past, limited := state.New(), io.LimitReader(unpacked, int64(httpapi.MaxSnapshot))
	if err := past.Restore(limited); err != nil {
		return nil, err
	}
	_, err = io.Copy(io.Discard, limited) // the checksum is at the end
	return past, err
}

func (s *Server) replace(past *state.State, entry *api.AuditEntry, restored *api.Restored) error {
	if err := await(s.life, s.replica.raft.Barrier(0)); err != nil {
		return err
	}
	var index uint64
	*restored, index = past.Reconcile(s.state.View(), s.replica.raft.LastIndex())
	if _, err := past.Do(index, state.Command{At: time.Now().UTC(), Audit: entry}); err != nil {
		return err
	}
	file, err := os.CreateTemp(s.config.Dir, "restoring-")
	if err != nil {
		return err
	}
	defer file.Close()
	if err := errors.Join(os.Remove(file.Name()), past.View().Save(file)); err != nil {
		return err
	}
	size, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return err
	}
	meta := raft.SnapshotMeta{Version: raft.SnapshotVersionMax, Index: index, Size: size}
	if err := s.replica.raft.Restore(&meta, io.NewSectionReader(file, 0, size), time.Minute); err != nil {
		return fmt.Errorf("%w: %w", api.ErrUnavailable, err)
	}
	return nil
}

// Recover makes the server in a data directory a cluster by itself, with all that
// is in its log. It is for when a majority is gone for good, and the server must
// be stopped. It returns the addresses of the servers that are left behind.
func Recover(dir string, log *slog.Logger) (left []string, err error) {
	if self, err := readIdentity(dir); err != nil || !self.Member {
		return nil, errors.Join(err, fmt.Errorf("%s is not the data directory of a server", dir))
	}
	if err := checkOwner(dir); err != nil {
		return nil, err
	}
	var failure error
	self, r, err := openDirectory(dir, log, func(err error) { failure = err })
	if r != nil {
		defer func() { err = errors.Join(err, failure, r.store.Close()) }()
	}
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", dir, err)
	}
	_, nowhere := raft.NewInmemTransport(raft.ServerAddress(self.Address))
	fresh := func() *fsm { return &fsm{state: state.New(), fail: r.fail} }
	err = surviving(func() error {
		before, err := raft.GetConfiguration(r.config(self), fresh(), r.store, r.store, r.snapshots, nowhere)
		if err != nil {
			return damaged(err)
		}
		for _, server := range before.Servers {
			if string(server.ID) != self.ID {
				self.Shunned, left = append(self.Shunned, string(server.ID)), append(left, string(server.Address))
			}
		}
		if err := self.write(dir); err != nil {
			return err
		}
		return raft.RecoverCluster(r.config(self), fresh(), r.store, r.store, r.snapshots, nowhere, only(self))
	})
	return left, err
}
