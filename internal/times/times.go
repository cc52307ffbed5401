// Package times has min and max for times. It is pure, and imports no other package of Pacer.
package times

import "time"

// Earlier returns whichever comes first.
func Earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// Later returns whichever comes last.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
