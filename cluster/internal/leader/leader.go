// Package leader makes the cluster's decisions. It shows the state to admission,
// and proposes the answer to the log.
//
// What agents report several times a second stays in its memory. Only changes
// that must outlive it become commands.
package leader

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

var (
	// ErrNoJob is in the error for a job that does not exist.
	ErrNoJob = errors.New("there is no such job")
	// ErrNoImage is in the error for an image that does not exist.
	ErrNoImage = errors.New("there is no such image")
	// ErrNoLease is in the error for a lease that does not exist.
	ErrNoLease = errors.New("there is no such lease")
	// ErrInvalid is in the error for a request that could never be granted as it
	// is written.
	ErrInvalid = errors.New("invalid request")
)

// Log is the replicated log.
type Log interface {
	// Propose returns when cmd is durable and applied, with the state's verdict.
	Propose(ctx context.Context, cmd state.Command) error
}

// Blobs is the blob store.
type Blobs interface {
	Has(api.Blob) bool
	Open(api.Digest) (blobs.Content, error)
	Before(time.Time) ([]api.Digest, error)
	Remove(digest api.Digest, since time.Time) error
}

// Leader is safe for concurrent use.
type Leader struct {
	state *state.State
	log   Log
	blobs Blobs
	wake  chan struct{}

	// planning is held from reading the state to committing a plan, so that
	// plans do not keep finding each other stale. Other commands only free
	// resources, and need not wait.
	planning sync.Mutex

	mu       sync.Mutex
	reports  map[api.HostID]report
	consoles map[api.JobID]*console
}

// New returns the leader of a state that is up to date with its log.
func New(s *state.State, log Log, store Blobs) *Leader {
	return &Leader{
		state: s, log: log, blobs: store, wake: make(chan struct{}, 1),
		reports: map[api.HostID]report{}, consoles: map[api.JobID]*console{},
	}
}

// now has no zone and no monotonic reading, like every time that has been
// through the log.
func now() time.Time { return time.Now().UTC() }

// invalid marks err as the caller's fault, and keeps its words.
type invalid struct{ error }

func (invalid) Is(target error) bool { return target == ErrInvalid }
