package admission

import (
	"slices"
	"time"
)

// span is the time from one instant up to another. It is empty if they are the
// wrong way round.
type span struct{ from, until time.Time }

func (s span) length() time.Duration { return max(0, s.until.Sub(s.from)) }

func (s span) equal(t span) bool { return s.from.Equal(t.from) && s.until.Equal(t.until) }

// cuts are rising instants. The time between two neighbours is a slot.
type cuts []time.Time

// cut divides s into slots at those edges that lie inside it.
func (s span) cut(edges []time.Time) cuts {
	if s.length() == 0 {
		return nil
	}
	edges = slices.DeleteFunc(edges, func(t time.Time) bool { return t.Before(s.from) || t.After(s.until) })
	edges = append(edges, s.from, s.until)
	slices.SortFunc(edges, time.Time.Compare)
	return slices.CompactFunc(edges, time.Time.Equal)
}

func (c cuts) slots() int { return max(0, len(c)-1) }

func (c cuts) slot(i int) span { return span{c[i], c[i+1]} }

// locate returns the range of slots that s covers. Each end of s must be a cut
// or lie outside them all.
func (c cuts) locate(s span) (from, until int) {
	from, _ = slices.BinarySearchFunc(c, s.from, time.Time.Compare)
	until, _ = slices.BinarySearchFunc(c, s.until, time.Time.Compare)
	from = min(from, c.slots())
	return from, max(from, min(until, c.slots()))
}
