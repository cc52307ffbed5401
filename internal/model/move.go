package model

import (
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Origin is the running guest that an attempt carries on: one from a checkpoint, or from another host.
type Origin struct {
	Checkpoint int    // the number of that, or 0
	Move       uint64 // the ID of that, or 0
	Platform   api.Platform
	Size       api.Bytes     // of what must be brought to its host
	Usage      api.Usage     // until then, as it would have been on the reference host
	Pause      time.Duration // for which a move has stopped it
}

// Move is how the moving of an attempt's guest to another host stands.
type Move struct {
	ID uint64     // of the one that is under way, or 0
	To api.HostID // where that goes
	At time.Time  // when it began, or else when the last one failed

	Failures int
	Reason   string // why it cannot move now
}

// While a guest is being moved, its room on the next host is held by an attempt that is Arriving.
// That is the only one of a series of its own, and is deleted when the move succeeds or fails.
const arrivalSuffix = "+"

// ArrivalID names the series that holds room for a moving guest.
func ArrivalID(series api.JobID) api.JobID { return series + arrivalSuffix }

// Series returns that of a's guest: its own, or if it is Arriving, the one that it holds room for.
func (a *Attempt) Series() api.JobID {
	return api.JobID(strings.TrimSuffix(string(a.ID.Series), arrivalSuffix))
}
