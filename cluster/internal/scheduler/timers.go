package scheduler

import (
	"cmp"
	"container/heap"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Timer is an event that the scheduler has set for itself. Its driver takes each from [Scheduler.Due]
// and passes it to Step, so time passing costs nothing unless something is due.
type Timer struct {
	Kind TimerKind
	ID   string // of the job, the lease or the host that it is about, or the key of the schedule
}

// TimerKind is what is due. Those that are due together come in this order.
type TimerKind int

// The kinds.
const (
	JobDeadline TimerKind = iota
	LeaseEnd
	LostHost // a lost host's attempts that could not be tried again have had their time
	Review   // a schedule's room is looked at
	OpenRun  // its next run may start
	Steer    // a job of several tasks is looked at afresh
	Release  // its tasks whose inputs are all there are let go; Steer does that too
	Dispatch // the attempts that have no host are offered one
	Maintain // a host's window opens or closes
	StoreRefusals
)

func (t Timer) decide(s *step) (None, error) {
	id := api.JobID(t.ID)
	switch t.Kind {
	case JobDeadline:
		s.passDeadline(s.Jobs.Get(id))
	case LeaseEnd:
		s.passEnd(s.Leases.Get(id))
	case LostHost:
		s.giveUpOn(s.Hosts.Get(api.HostID(t.ID)))
	case Review:
		s.review(s.Schedules.Get(t.ID))
	case OpenRun:
		s.openRun(s.Schedules.Get(t.ID))
	case Steer:
		s.steer(s.Jobs.Get(id))
	case Release:
		s.release(s.Jobs.Get(id))
	case Dispatch:
		s.dispatch()
	case Maintain:
		s.followMaintenance(s.Hosts.Get(api.HostID(t.ID)))
	case StoreRefusals:
		s.storeRefusals()
	}
	return None{}, nil
}

// NextDue returns when the next timer is, if one is set.
func (s *Scheduler) NextDue() (time.Time, bool) {
	if len(s.timers.heap) == 0 {
		return time.Time{}, false
	}
	return s.timers.heap[0].at, true
}

// Due takes the earliest timer, if that is due.
func (s *Scheduler) Due(now time.Time) (Timer, bool) {
	if at, set := s.NextDue(); !set || at.After(now) {
		return Timer{}, false
	}
	return heap.Pop(&s.timers).(Timer), true
}

// timers is a heap in which a timer can be found.
type timers struct {
	heap  []setTimer
	index map[Timer]int
}

type setTimer struct {
	Timer
	at time.Time
}

// set replaces any time that t has.
func (ts *timers) set(t Timer, at time.Time) {
	if i, found := ts.index[t]; found {
		ts.heap[i].at = at
		heap.Fix(ts, i)
	} else {
		heap.Push(ts, setTimer{t, at})
	}
}

// hasten is set, unless t is due sooner already.
func (ts *timers) hasten(t Timer, at time.Time) {
	if i, found := ts.index[t]; !found || at.Before(ts.heap[i].at) {
		ts.set(t, at)
	}
}

func (ts *timers) cancel(t Timer) {
	if i, found := ts.index[t]; found {
		heap.Remove(ts, i)
	}
}

func (ts *timers) Len() int { return len(ts.heap) }

func (ts *timers) Less(i, j int) bool {
	a, b := &ts.heap[i], &ts.heap[j]
	return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.ID, b.ID)) < 0
}

func (ts *timers) Swap(i, j int) {
	ts.heap[i], ts.heap[j] = ts.heap[j], ts.heap[i]
	ts.index[ts.heap[i].Timer], ts.index[ts.heap[j].Timer] = i, j
}

// Push and Pop have any because container/heap does.
func (ts *timers) Push(item any) {
	if ts.index == nil {
		ts.index = map[Timer]int{}
	}
	t := item.(setTimer)
	ts.index[t.Timer] = len(ts.heap)
	ts.heap = append(ts.heap, t)
}

func (ts *timers) Pop() any {
	last := ts.heap[len(ts.heap)-1].Timer
	ts.heap = ts.heap[:len(ts.heap)-1]
	delete(ts.index, last)
	return last
}
