package cluster

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// logStore is the log on disk. A write that fails stops the server: Raft alone
// would step down, and then stand for election again with the same full disk.
type logStore struct {
	*raftboltdb.BoltStore
	fail func(error)
}

// openStore opens the log. Its lock keeps a second server out of the directory.
func openStore(path string, fail func(error)) (logStore, error) {
	// Opened for writing, bbolt walks the file on a goroutine of its own, where a
	// damaged page would be a panic that nothing could catch.
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		if err := surviving(func() error { return verify(path) }); errors.Is(err, errInUse) {
			return logStore{}, err
		} else if err != nil {
			return logStore{}, damaged(fmt.Errorf("reading its log: %w", err))
		}
	}
	// The free list can be rebuilt, and writing it slows every commit.
	store, err := openBolt(path, bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType})
	return logStore{store, fail}, err
}

var errInUse = errors.New("another Pacer is using it")

func openBolt(path string, options bbolt.Options) (*raftboltdb.BoltStore, error) {
	options.Timeout = time.Second
	store, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &options})
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, errInUse
	}
	return store, err
}

// verify reads every entry.
func verify(path string) error {
	store, err := openBolt(path, bbolt.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer store.Close()
	_ = logStore{BoltStore: store}.hasTerm() // only to walk its page
	first, firstErr := store.FirstIndex()
	last, lastErr := store.LastIndex()
	if err := errors.Join(firstErr, lastErr); err != nil || last == 0 {
		return err
	}
	for index := first; index <= last; index++ {
		var entry raft.Log
		if err := (logStore{BoltStore: store}).GetLog(index, &entry); err != nil {
			return fmt.Errorf("entry %d: %w", index, err)
		}
	}
	return nil
}

// hasTerm reports whether Raft has ever run on the store. The key is Raft's.
func (s logStore) hasTerm() bool {
	_, err := s.GetUint64([]byte("CurrentTerm"))
	return err == nil
}

// surviving turns a panic into an error. That is how bbolt and Raft tell of damage.
func surviving(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true)) // a file that is mapped may have been cut short
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return f()
}

// checksum goes with each command, since bbolt has none of its own for them.
func checksum(command []byte) []byte {
	return binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(command))
}

func (s logStore) GetLog(index uint64, entry *raft.Log) error {
	err := s.BoltStore.GetLog(index, entry)
	if err == nil && (entry.Index != index || len(entry.Extensions) > 0 && !bytes.Equal(entry.Extensions, checksum(entry.Data))) {
		return errors.New("it does not match its checksum")
	}
	return err
}

// IsMonotonic has Raft empty the log at a restore, and not leave a gap in it that
// verify would take for damage.
func (logStore) IsMonotonic() bool { return true }

func (s logStore) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs leaves no gap either. Raft empties the log only after it has stored the
// snapshot that replaces it, so a crash in between leaves that to be done here.
func (s logStore) StoreLogs(entries []*raft.Log) error {
	last, err := s.LastIndex()
	if err == nil && last > 0 && len(entries) > 0 && entries[0].Index > last+1 {
		err = s.BoltStore.DeleteRange(0, last)
	}
	if err == nil {
		err = s.BoltStore.StoreLogs(entries)
	}
	return s.wrote(err)
}

func (s logStore) DeleteRange(from, to uint64) error {
	return s.wrote(s.BoltStore.DeleteRange(from, to))
}

// SetUint64 stores the term. Raft panics if that fails, so its goroutine is ended
// here instead, and the server stops with a message.
func (s logStore) SetUint64(key []byte, value uint64) error {
	if s.wrote(s.BoltStore.SetUint64(key, value)) != nil {
		runtime.Goexit()
	}
	return nil
}

func (s logStore) wrote(err error) error {
	if err != nil {
		s.fail(cannotWrite(err))
	}
	return err
}

func cannotWrite(cause error) error {
	return fmt.Errorf("the server has stopped, because it cannot write to its data directory: %w; all that it acknowledged is stored, so make room and start it again", cause)
}

// guardedSnapshots stops the server when a snapshot cannot be written.
type guardedSnapshots struct {
	raft.SnapshotStore
	fail func(error)
}

func (g guardedSnapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, since uint64, t raft.Transport) (raft.SnapshotSink, error) {
	sink, err := g.SnapshotStore.Create(version, index, term, members, since, t)
	guarded := guardedSink{sink, logStore{fail: g.fail}.wrote}
	return guarded, guarded.wrote(err)
}

type guardedSink struct {
	raft.SnapshotSink
	wrote func(error) error
}

func (g guardedSink) Write(data []byte) (int, error) {
	n, err := g.SnapshotSink.Write(data)
	return n, g.wrote(err)
}

func (g guardedSink) Close() error { return g.wrote(g.SnapshotSink.Close()) }
