package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pacer-vm/pacer/cluster/internal/state"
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
		if len(left) > 0 {
			if err := r.noteRecovery(); err != nil {
				return err
			}
		}
		return raft.RecoverCluster(r.config(self), fresh(), r.store, r.store, r.snapshots, nowhere, only(self))
	})
	return left, err
}

// noteRecovery tells the state that the lost servers may have had entries that this one lacks.
func (r *replica) noteRecovery() error {
	var last raft.Log
	index, err := r.store.LastIndex()
	if err == nil && index > 0 {
		err = r.store.GetLog(index, &last)
	}
	snapshots, listErr := r.snapshots.List()
	if len(snapshots) > 0 && snapshots[0].Index > last.Index {
		last.Index, last.Term = snapshots[0].Index, snapshots[0].Term
	}
	command, encodeErr := state.Command{At: time.Now().UTC(), Recover: true}.Encode()
	if err := cmp.Or(err, listErr, encodeErr); err != nil {
		return err
	}
	return r.store.StoreLog(&raft.Log{Index: last.Index + 1, Term: last.Term, Type: raft.LogCommand, Data: command, Extensions: checksum(command)})
}
