package agent

import (
	"time"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// A saved guest's clock stands still. So its program is held before the save, and is
// resumed with an order that carries the time. A guest says that it is held for as long
// as it is, so nothing about that is in the record, and any agent can resume it.

// holdPatience is how long a guest has to hold its program and send the rest of its
// logs. One that does not know the order is saved after that, as it is.
const holdPatience = 2 * time.Second

// hold is an order to hold the program, which the agent still means.
type hold struct {
	number  int64
	ordered time.Time
	logs    *protocol.Offsets // nil until the guest has obeyed
}

// makeWay holds the program while the guest's memory is needed, and reports whether
// the guest is ready to be saved. It runs on while there is no libvirtd to save it.
func (w *watch) makeWay() (ready bool) {
	now := time.Now()
	if w.snapshot().welcome || now.Sub(w.sealed) <= lastLogs || w.libvirtdAway.Load() {
		w.hold = nil
		return false
	}
	if w.hold == nil {
		w.hold = &hold{number: now.UnixNano(), ordered: now}
		w.hurried = now.Add(holdPatience)
		w.actuate()
		w.link.order(protocol.Order{Hold: w.hold.number})
	}
	obeyed := w.hold.logs != nil && w.logs.reach(*w.hold.logs)
	return obeyed || now.Sub(w.hold.ordered) >= holdPatience
}

// hearHeld resumes a program that the agent has no more reason to hold.
func (w *watch) hearHeld(held protocol.Held) {
	if w.hold != nil {
		if held.Hold == w.hold.number {
			w.hold.logs = &held.Logs
		}
		return
	}
	if w.hurried.IsZero() { // a starved guest would read the time late
		w.hurried = time.Now().Add(holdPatience)
	}
	w.resumeProgram()
}

// resumeProgram gives the host's own time, which is what the guest booted with.
func (w *watch) resumeProgram() {
	w.hold = nil
	w.link.order(protocol.Order{Resume: time.Now()})
}
