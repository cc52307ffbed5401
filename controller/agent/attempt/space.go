package attempt

import (
	"fmt"
	"path/filepath"
	"time"

	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/controller/agent/storage"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// MeasureDisk looks at how much room the attempt's files take, and returns its part of the disk.
func (t *Attempt) MeasureDisk(now time.Time) controller.DiskUser {
	space := storage.Measure(filepath.Join(t.env.GuestsDir, t.name))
	t.update(func(s *Snapshot) { s.space = space })
	s := t.Snapshot()
	user := controller.DiskUser{Reserved: s.Disk, Written: space.Written, Used: space.Used}
	user.Promised = t.env.Clock.LocalReservation(s.Reservation).Holds(now)
	switch {
	case !s.State.Active(), s.State == Draining: // its files are its result, and will soon be gone
		return controller.DiskUser{Promised: true, Used: space.Used}
	case !user.Promised && !s.State.Resident() && !s.Launched:
		return controller.DiskUser{}
	}
	return user
}

// GiveUpDisk ends an attempt whose disk space is needed. It may be tried again, unless it had taken more than its own.
func (t *Attempt) GiveUpDisk(user controller.DiskUser) {
	if user.Borrowed() == 0 {
		t.fireBecause(ended, ending{agentapi.Vanished, "its disk space was needed for a job with a promise"})
		return
	}
	t.fireBecause(ended, stoppedBecause(fmt.Sprintf(
		"it had written %s, of which %s was reserved, and its host had no more disk space to lend; --scratch reserves all that it may write", user.Written, user.Reserved)))
}
