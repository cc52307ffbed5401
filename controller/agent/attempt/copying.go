package attempt

import (
	"context"
	"time"

	"github.com/pacer-vm/pacer/controller/agent/storage"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// A guest is copied for a checkpoint or for a move, while it runs and is supervised. Either leaves it
// unsettled: perhaps paused, or writing to an overlay. That is on record before the copy begins, and
// settling is safe to repeat. So it is the one way back from whatever goes wrong, for this agent or the next.

// settleRetry is the wait after settling has failed.
const settleRetry = 2 * time.Second

// background is the one long call that a supervisor may have under way.
type background struct {
	move   uint64 // that it is for, or 0
	copies bool   // it is not settling
	cancel context.CancelFunc
	done   chan func() // what the supervisor is to make of it
}

// inBackground starts a call, which returns what to do once it has ended.
func (v *supervisor) inBackground(ctx context.Context, b background, call func(context.Context) (then func())) {
	ctx, b.cancel = context.WithCancel(ctx)
	b.done = make(chan func(), 1)
	v.background = b
	go func() { b.done <- call(ctx) }()
}

func (v *supervisor) endBackground(then func()) {
	v.background.cancel()
	v.background = background{}
	then()
}

// stopBackground returns when no call is under way.
func (v *supervisor) stopBackground() {
	if v.background.done != nil {
		v.background.cancel()
		v.endBackground(<-v.background.done)
	}
}

// manageCopies starts whatever is due, or cancels a copy that is no longer wanted.
func (v *supervisor) manageCopies(ctx context.Context) {
	s := v.Snapshot()
	mayCopy := s.State == Running && s.stopReason == nil && v.status.Exit == nil
	leaving := s.Departure != 0 && s.Departure != s.departure.Move
	switch b := v.background; {
	case b.done != nil:
		if b.copies && (!mayCopy || leaving || b.move != 0 && b.move != s.Departure) {
			b.cancel()
		}
	case s.Unsettled:
		if time.Now().After(v.settleAfter) {
			v.settle(ctx)
		}
	case !mayCopy || s.StartedAt.IsZero():
	case leaving:
		v.send(ctx, s.Departure)
	default:
		v.checkpointIfDue(ctx, s)
	}
}

// unsettle must succeed before a copy begins.
func (v *supervisor) unsettle() error { return v.commit(func(s *Snapshot) { s.Unsettled = true }) }

// fixLimits takes the guest's quota away while libvirt copies it. QEMU needs CPU for that, and libvirt would hold up any change anyway.
func (v *supervisor) fixLimits() {
	v.limitsFixed.Store(true)
	v.actuator.want(storage.LaunchLimits)
}

func (v *supervisor) settle(ctx context.Context) {
	v.setGuestClock() // it is the first thing that a paused guest reads
	v.inBackground(ctx, background{}, func(ctx context.Context) func() {
		err := v.env.Libvirtd.Settle(ctx, v.name)
		if err != nil && ctx.Err() != nil {
			return func() {}
		}
		return func() { v.settled(err) }
	})
}

func (v *supervisor) settled(err error) {
	v.settleFailures.Note(err)
	if err != nil {
		v.settleAfter = time.Now().Add(settleRetry)
		return
	}
	v.limitsFixed.Store(false)
	v.setGuestClock()
	v.update(func(s *Snapshot) {
		s.Unsettled, s.dirty = false, true
		v.atHeartbeat = s.reading
	})
}

// setGuestClock gives the host's own time, as resumeProgram does.
func (v *supervisor) setGuestClock() {
	order := protocol.Order{Clock: time.Now()}
	if !v.Snapshot().Origin.IsZero() {
		order.Attempt = v.ID.Number
	}
	v.link.Send(order)
}
