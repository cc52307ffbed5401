package attempt

import (
	"context"
	"time"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// A saved guest's clock stands still. So its program is held before the save, and is
// resumed with an order that carries the time. A guest says that it is held for as long
// as it is, so nothing about that is in the record, and any agent can resume it.

// holdTimeout is how long a guest has to hold its program and send the rest of its
// logs. One that does not know the order is saved after that, as it is.
const holdTimeout = 2 * time.Second

// hold is an order to hold the program that has not been taken back.
type hold struct {
	number  int64
	ordered time.Time
	logs    *protocol.Offsets // nil until the guest has obeyed
}

// holdProgram orders the program held, unless that is done.
func (v *supervisor) holdProgram() {
	if v.hold != nil {
		return
	}
	now := time.Now()
	v.hold = &hold{number: now.UnixNano(), ordered: now}
	v.boostedUntil = now.Add(holdTimeout)
	v.actuate()
	v.link.Send(protocol.Order{Hold: v.hold.number})
}

func (v *supervisor) readyToSave() bool {
	obeyed := v.hold.logs != nil && v.logs.Reach(*v.hold.logs)
	return obeyed || time.Since(v.hold.ordered) >= holdTimeout
}

// finishHolding takes the last sample, since the count of CPU time ends with the guest's QEMU.
func (v *supervisor) finishHolding(ctx context.Context) error {
	if err := v.sample(ctx); err != nil {
		return err
	}
	v.fire(held)
	return nil
}

// cancelHold resumes the program if it has been ordered held.
func (v *supervisor) cancelHold() {
	if v.hold != nil {
		v.hold = nil
		v.resumeProgram()
	}
}

// onHeld resumes a program that the agent has no more reason to hold.
func (v *supervisor) onHeld(message protocol.Held) {
	if v.hold != nil {
		if message.Hold == v.hold.number {
			v.hold.logs = &message.Logs
		}
		return
	}
	if v.boostedUntil.IsZero() { // a starved guest would read the time late
		v.boostedUntil = time.Now().Add(holdTimeout)
	}
	v.resumeProgram()
}

// resumeProgram gives the host's own time, which is what the guest booted with.
func (v *supervisor) resumeProgram() { v.link.Send(protocol.Order{Resume: time.Now()}) }
