package model

import (
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Lease is a guest with a fixed CPU rate and no program. It has one series of attempts, under its own ID.
type Lease struct {
	Submission
	Spec api.LeaseSpec // its end moves forward if it is ended early
	Root *api.Root

	State   api.State
	Reason  string
	EndedAt time.Time
}
