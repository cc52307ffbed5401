// Package wait has the two ways in which Pacer's loops rest. It imports no other package of Pacer.
package wait

import (
	"context"
	"time"
)

// For sleeps, and reports whether ctx outlasted that.
func For(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Signal wakes the one goroutine that receives from it.
type Signal chan struct{}

// NewSignal returns one that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks. Raising s again before it is received adds nothing.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
