package state

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Checkpoint is one that is whole in the blob store, or was. It is stored as it is, like the records in records.go.
type Checkpoint struct {
	Series  api.JobID `json:"series"`
	Number  int       `json:"number"`  // from 1, in its series
	Attempt int       `json:"attempt"` // the number of the one that took it
	Tenant  string    `json:"tenant"`
	At      time.Time `json:"at"`

	Platform api.Platform `json:"platform"`
	Usage    api.Usage    `json:"usage"` // as it would have been on the reference host
	Size     api.Bytes    `json:"size_bytes"`
	Sent     api.Bytes    `json:"sent_bytes"`
	Pause    api.Seconds  `json:"pause_seconds"`

	// Blobs are its manifest and then its packs, until they have been deleted. It may share packs with its neighbours.
	Blobs []api.Blob `json:"blobs,omitempty"`
	// Obsolete says that nothing will be resumed from it, and Fault why that was tried in vain.
	Obsolete bool   `json:"obsolete,omitempty"`
	Fault    string `json:"fault,omitempty"`
}

// Key sorts by c's series, and then by its number.
func (c *Checkpoint) Key() string { return checkpointKey(c.Series, c.Number) }

func checkpointKey(series api.JobID, number int) string {
	return keyOf(string(series), fmt.Sprintf("%09d", number))
}

func (c *Checkpoint) apply(s *State) {
	s.deleteCheckpoint(c.Key())
	s.Checkpoints.put(c.Key(), c)
	s.refer(c.Tenant, +1, c.needs()...)
	if c.Obsolete && len(c.Blobs) > 0 {
		s.undeleted.put(c.Key(), c)
	}
}

// needs returns the blobs that must be kept for c.
func (c *Checkpoint) needs() []api.Blob {
	if c.Obsolete {
		return nil
	}
	return c.Blobs
}

func (s *State) deleteCheckpoint(key string) {
	if c := s.Checkpoints.Get(key); c != nil {
		s.refer(c.Tenant, -1, c.needs()...)
	}
	s.Checkpoints.delete(key)
	s.undeleted.delete(key)
}

// Checkpoint returns one, or nil.
func (v *View) Checkpoint(series api.JobID, number int) *Checkpoint {
	return v.Checkpoints.Get(checkpointKey(series, number))
}

// CheckpointsOf returns those of a series that are on record, oldest first.
func (v *View) CheckpointsOf(series api.JobID) []*Checkpoint {
	if v.Checkpoints.Len() == 0 {
		return nil
	}
	return slices.Collect(Prefixed(&v.Checkpoints, keyOf(string(series), "")))
}

// UndeletedCheckpoints yields those that are obsolete and still have their blobs.
func (v *View) UndeletedCheckpoints() iter.Seq[*Checkpoint] { return v.undeleted.All() }
