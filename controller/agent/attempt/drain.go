package attempt

import (
	"context"
	"time"
)

// LongestDrain is how long an unassigned attempt's guest may go on sending what its program printed.
const LongestDrain = 30 * time.Second

// drain has the guest end its program, and listens until the logs are complete. It
// gives up on a guest that sends no more of them.
func (v *supervisor) drain(ctx context.Context) {
	if v.Snapshot().Lease != nil || v.sawBoot && v.status.Seq == 0 { // there is no program
		return
	}
	ctx, cancel := context.WithTimeout(ctx, LongestDrain)
	defer cancel()
	v.boostedUntil = time.Now().Add(LongestDrain)
	v.requestStop(errUnassigned)

	size := v.logs.Size()
	grewAt := time.Now()
	for !v.complete() && time.Since(grewAt) < StopLimit {
		if err := v.step(ctx); err != nil {
			return
		}
		if latest := v.logs.Size(); latest != size {
			size = latest
			grewAt = time.Now()
		}
	}
}
