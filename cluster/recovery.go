package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/cluster/internal/store"
)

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
	fresh := func() *fsm { return &fsm{store: store.New(), fail: r.fail} }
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
		lastIndex, err := r.store.LastIndex()
		if err != nil {
			return err
		}
		return raft.RecoverCluster(r.config(self), recovering{fresh(), lastIndex, len(left) == 0}, r.store, r.store, r.snapshots, nowhere, only(self))
	})
	return left, err
}

// recovering is the state as RecoverCluster sees it, which applies the whole log and then takes a snapshot.
type recovering struct {
	*fsm
	lastIndex uint64
	alone     bool // there was no other server, which could have had more of the log
}

func (r recovering) Snapshot() (raft.FSMSnapshot, error) {
	view := r.store.Migrated(r.lastIndex)
	if r.alone {
		return snapshot{view}, r.halted
	}
	now := time.Now().UTC()
	s := scheduler.New(now, view, scheduler.Config{})
	_, _, err := scheduler.Step(now, s, state.Token{}, scheduler.Recover{})
	return snapshot{s.Freeze()}, cmp.Or(r.halted, err)
}
