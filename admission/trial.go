package admission

import (
	"maps"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// Changes are reservations that are new or have moved, by host.
type Changes map[api.HostID]Reservations

// maxSearches is for how many of a trial's tasks other promises may be moved, once it has a focus. On
// a fleet that is nearly full each such search takes milliseconds, and there may be thousands of tasks.
const maxSearches = 32

// Trial is several decisions that stand or fall together. Each sees those before it. Nothing
// else may change the fleet until the trial has ended.
type Trial struct {
	fleet    *Fleet
	now      time.Time
	before   []undo
	touched  map[*member]int // its place in before
	changes  Changes
	searches int
}

// undo is what a host was before a trial.
type undo struct {
	*member
	promises    []Promise
	standing    []Standing
	uncontended model.Resources
	rebuilt     bool // the trial has rebuilt its summary
}

// Try begins a trial.
func (f *Fleet) Try(now time.Time) *Trial {
	return &Trial{fleet: f, now: now, touched: map[*member]int{}, changes: Changes{}}
}

// End leaves the fleet as it was, and returns what the trial would change.
func (t *Trial) End() Changes {
	for _, u := range t.before {
		u.Promises, u.Standing = u.promises, u.standing
		u.member.uncontended = u.uncontended
		if u.rebuilt {
			t.fleet.Set(t.now, u.Host)
		} else {
			t.fleet.update(t.now, u.member)
		}
	}
	t.fleet.refocus(t.now, span{})
	return t.changes
}

// touch returns what undoes changes to m, whose promises are from then on the trial's own.
func (t *Trial) touch(m *member) *undo {
	if _, again := t.touched[m]; !again {
		t.touched[m] = len(t.before)
		t.before = append(t.before, undo{member: m, promises: m.Promises, standing: m.Standing, uncontended: m.uncontended})
		t.changes[m.ID] = Reservations{}
		m.Promises = append(make([]Promise, 0, len(m.Promises)+4), m.Promises...)
	}
	return &t.before[t.touched[m]]
}

// add puts p on m, and carries out reservations there.
//
// A summary may overstate what a host can do, and still does after more work is added. So it is
// rebuilt only on a contended host, where other promises' starts and ends may have moved.
func (t *Trial) add(m *member, p Promise, reservations Reservations) {
	u := t.touch(m)
	maps.Copy(t.changes[m.ID], reservations)
	p.Reservation = reservations[p.Job]
	if len(reservations) > 1 {
		for i := range m.Promises {
			if moved, is := reservations[m.Promises[i].Job]; is {
				m.Promises[i].Reservation, m.Promises[i].Owed = moved, 0
			}
		}
	}
	if p.standing() {
		m.Standing = append(slices.Clip(m.Standing), p.standingIn(p.Reservation))
		t.fleet.update(t.now, m)
		return
	}
	m.Promises = append(m.Promises, p)
	if p.footprint().Within(m.uncontended) {
		m.uncontended = m.uncontended.Sub(p.footprint())
		t.fleet.update(t.now, m)
	} else {
		t.rebuildSummary(u)
	}
}

func (t *Trial) rebuildSummary(u *undo) {
	u.rebuilt = true
	t.fleet.Set(t.now, u.Host)
}

// Focus has hosts chosen by how much is reserved on them during a window, and not now. The
// tasks of a stage that is yet to start would otherwise all go to the same one.
func (t *Trial) Focus(from, until time.Time) { t.fleet.refocus(t.now, span{from, until}) }

func (f *Fleet) refocus(now time.Time, window span) {
	if window.equal(f.focus) {
		return
	}
	f.focus = window
	for _, m := range f.order {
		f.measureLoad(now, m)
	}
	slices.SortFunc(f.order, byLoad)
}

// Add finds a host for a request that has a deadline.
func (t *Trial) Add(r Request) (api.HostID, bool) {
	if t.fleet.focus.length() > 0 && !r.standing() {
		if m, own := t.fitInSpare(r); m != nil {
			t.add(m, Promise{Request: r}, own)
			return m.ID, true
		}
		t.searches++
		if t.searches > maxSearches {
			return "", false
		}
	}
	plan, fits := t.fleet.Fits(t.now, r)
	if fits {
		t.add(t.fleet.members[plan.Host], Promise{Request: r}, plan.Reservations)
	}
	return plan.Host, fits
}

// fitInSpare tries a few of the hosts that have room on average during the focus, and moves nothing there.
func (t *Trial) fitInSpare(r Request) (*member, Reservations) {
	const maxHosts = 8
	s, rate := t.fleet.search(t.now, r), r.Work.Over(t.fleet.focus.length())
	hasRoom := func(m *member) bool { return m.load < -rate && s.eligible(m) && !m.full(t.now) }
	tried := 0
	for m := range t.fleet.candidates(t.now, &r, hasRoom) {
		h, p := m.current(t.now), s.promise(m)
		free := h.timeline(span{t.now, p.Deadline})
		if windows := h.windows(t.now, free, &p); len(windows) > 0 {
			steps, ok := free.evenly(h.claim(t.now, &p, windows[0]))
			own := Reservations{p.Job: p.reserve(windows[0], steps)}
			if ok && !h.crowdsOut(t.now, &p, own) {
				return m, own
			}
		}
		tried++
		if tried == maxHosts {
			break
		}
	}
	return nil, nil
}

// Drop frees what some jobs have reserved on a host, if that is in the fleet.
func (t *Trial) Drop(host api.HostID, jobs ...api.JobID) {
	if m, known := t.fleet.members[host]; known {
		u := t.touch(m)
		m.Promises = slices.DeleteFunc(m.Promises, func(p Promise) bool { return slices.Contains(jobs, p.Job) })
		for _, job := range jobs {
			delete(t.changes[host], job)
		}
		t.rebuildSummary(u)
	}
}

// Move is [Extend] for a promise whose deadline is the new one, and which may have been given more work.
func (t *Trial) Move(host api.HostID, p Promise, more api.CPUTime) bool {
	m, known := t.fleet.members[host]
	if !known {
		return false
	}
	if p.Reservation.Total > 0 {
		p.Reservation.Total += m.CPUTime(more)
	}
	p = m.unplanned(t.now, p)
	reservations := m.current(t.now).without(p.Job).fit(t.now, &p)
	if reservations != nil {
		t.Drop(host, p.Job)
		t.add(m, p, reservations)
	}
	return reservations != nil
}
