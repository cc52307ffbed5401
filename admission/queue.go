package admission

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

const (
	// patience is for how many times its own length a job lets later ones go first.
	patience = 10
	// overdue is the longest that any does. From then on nothing may delay it on a mere guess.
	overdue = 3 * 24 * time.Hour
)

// Visitor is a guest that has no reservation.
type Visitor struct {
	CPUs          int
	Memory        api.Bytes
	Until, Latest time.Time // when it is expected to end, and when it should have at worst
}

// visitor expects p to take its typical work. Once it has passed that, it is expected
// to go on for as long again, up to the most that it should take.
func (p *Promise) visitor(now time.Time) Visitor {
	left, most := p.expected()-p.Used, p.Work-p.Used
	if left <= 0 {
		if left = p.Used; most > 0 {
			left = min(left, most)
		}
	}
	return Visitor{p.CPUs, p.Memory, now.Add(left.At(api.Rate(p.CPUs))), now.Add(max(left, most).At(api.Rate(p.CPUs)))}
}

// Waiter is a guest that has no reservation and no host.
type Waiter struct {
	Request
	Since time.Time
	Turn  time.Time // the queue is in this order
}

// NewWaiter lets short jobs go ahead of long ones, but only of those that came lately, so that
// no job waits for ever. One that had a promise waits for none.
func NewWaiter(r Request, since time.Time) Waiter {
	if !r.Deadline.IsZero() {
		return Waiter{r, since, since}
	}
	return Waiter{r, since, since.Add(min(overdue, (patience * r.expected()).At(api.Rate(r.CPUs))))}
}

// Backfill is one pass along the queue.
//
// The first whose turn has come and that finds no room has a host kept for it: the one that is expected
// to have room soonest. A later one may go there only if it should have ended by then, or leaves that room.
type Backfill struct {
	fleet *Fleet
	full  map[shape]bool

	kept  *member
	until time.Time
	spare api.Bytes // of kept's memory, from then on
	// wary goes by the most that jobs should take. Half of them pass their typical work, so
	// going by that can put off a job that needs a whole host again and again.
	wary bool
}

// shape is all that decides whether a guest with no reservation finds room.
type shape struct {
	cpus          int
	memory, image api.Bytes
	network       string
	brief         bool
}

// Backfill starts a pass.
func (f *Fleet) Backfill() *Backfill { return &Backfill{fleet: f, full: map[shape]bool{}} }

func (b *Backfill) shape(now time.Time, r *Request) shape {
	length := r.length(now)
	if b.wary {
		length = max(length, r.Work.At(api.Rate(r.CPUs)))
	}
	return shape{r.CPUs, r.Memory, r.Image.Size, r.Network, length <= b.until.Sub(now)}
}

// Hopeless reports whether one like r has already found no room. It does not read the fleet.
func (b *Backfill) Hopeless(now time.Time, r *Request) bool { return b.full[b.shape(now, r)] }

// Place finds a host for the next in the queue. The caller must then Set that host with its new guest.
func (b *Backfill) Place(now time.Time, w *Waiter) (api.HostID, bool) {
	r := &w.Request
	s, footprint := b.shape(now, r), Footprint(r.Memory)
	if b.full[s] {
		return "", false
	}
	for m := range b.fleet.candidates(now, r, func(m *member) bool {
		return (m != b.kept || s.brief || footprint <= b.spare) && m.hasRoom(now, r)
	}) {
		if m == b.kept && !s.brief {
			b.spare -= footprint
		}
		return m.ID, true
	}
	if b.full[s] = true; b.kept == nil && !now.Before(w.Turn) {
		b.wary = now.Sub(w.Since) > overdue
		b.keep(now, r)
	}
	return "", false
}

func (m *member) hasRoom(now time.Time, r *Request) bool {
	if m.vacant < Footprint(r.Memory) && m.intact(now) || m.lacks(r) != nothing {
		return false
	}
	return m.current(now).vacancy(now) >= Footprint(r.Memory)
}

func (b *Backfill) keep(now time.Time, r *Request) {
	var leaving []Visitor
	for _, m := range b.fleet.order {
		if m.lacks(r) != nothing {
			continue
		}
		leaving = append(leaving[:0], m.Visitors...)
		for i := 0; b.wary && i < len(leaving); i++ {
			leaving[i].Until = leaving[i].Latest
		}
		for i := range m.Promises {
			if p := &m.Promises[i]; p.Reservation.Holds(now) {
				leaving = append(leaving, Visitor{Memory: p.Memory, Until: p.Reservation.End})
			}
		}
		// From the last to leave backward, for as long as r still fits beside those that stay.
		slices.SortFunc(leaving, func(a, b Visitor) int { return b.Until.Compare(a.Until) })
		spare := m.Memory - Footprint(r.Memory)
		for i, v := range leaving {
			if spare < Footprint(v.Memory) || i == MaxGuests-1 {
				if b.kept == nil || v.Until.Before(b.until) {
					b.kept, b.until, b.spare = m, v.Until, spare
				}
				break
			}
			spare -= Footprint(v.Memory)
		}
	}
}
