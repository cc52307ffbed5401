package protocol

import (
	"encoding/json"
	"fmt"
	"io"
	"time"
)

// Order is a message from the host. A guest ignores one that it does not know.
type Order struct {
	Rewind  *Offsets `json:"rewind,omitempty"`  // send the logs again from here
	Stop    bool     `json:"stop,omitempty"`    // end the program, and hand over what it has written
	Release bool     `json:"release,omitempty"` // the result is stored: power off

	// Hold, unless it is 0, pauses the program. The guest repeats the number in a Held.
	Hold int64 `json:"hold,omitempty"`
	// Resume has a guest whose program is held set its clock to this, and let the program go on.
	Resume time.Time `json:"resume,omitzero"`

	// Clock has the guest set its clock, which stands still during a checkpoint and until one is resumed.
	Clock time.Time `json:"clock,omitzero"`
	// Attempt, beside Clock, is the number of the attempt that carries the guest on. When that changes it is
	// on another host, and asks for an address again.
	Attempt int `json:"attempt,omitempty"`

	// Secrets are variables for the program, as NAME=VALUE. They come this way, again and again until it has started, to be on no disk.
	Secrets [][]byte `json:"secrets,omitempty"`

	// Rounds has the guest run the benchmark until Status.Rounds is this many, so it is safe to repeat.
	Rounds int64 `json:"rounds,omitempty"`
}

// Held is what a guest repeats on ControlPort, between heartbeats, for as long as its
// program is held. So whichever agent is there after a restore knows to resume it.
type Held struct {
	Hold int64   `json:"held"` // of the latest order
	Logs Offsets `json:"logs"` // how much the program has printed
}

// heldPrefix begins a line that is a Held, and no Status.
const heldPrefix = `{"held":`

// WriteHeld is Write for a Held.
func WriteHeld(w io.Writer, h Held) error { return json.NewEncoder(w).Encode(h) }

// AtHeld waits for the next line, and reports whether that is one for NextHeld.
func (r Reader[M]) AtHeld() bool {
	start, _ := r.lines.Peek(len(heldPrefix)) // Next meets the same failure
	return string(start) == heldPrefix
}

// NextHeld is Next for a Held.
func (r Reader[M]) NextHeld() (Held, error) {
	var h Held
	line, _ := r.lines.ReadSlice('\n') // one that is cut short is garbage
	if err := json.Unmarshal(line, &h); err != nil {
		return Held{}, fmt.Errorf("%w: %w", ErrGarbage, err)
	}
	return h, nil
}
