package stages

import (
	"cmp"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/times"
)

const (
	// straggles is how many times its siblings' cost a task must have for its host to be blamed.
	straggles = 1.5
	// doubledShare is the part of a stage's tasks that may have a second attempt, beside one.
	doubledShare = 0.1
	// mostSeconds is how often that may be started, since it can straggle too.
	mostSeconds = 3
)

// SecondID names the second attempt at a task.
func SecondID(task api.JobID) api.JobID { return task + "b" }

// best returns the attempt at t that is likely to end first.
func (t *Task) best(now time.Time) *Task {
	if s := t.Second; s != nil && !s.Silent && (t.Silent || s.ends(now).Before(t.ends(now))) {
		return s
	}
	return t
}

// hopeless reports whether more CPU cannot bring t in on time, and it may have another attempt beside it.
func (t *Task) hopeless(now time.Time) bool {
	if t.Host == "" || t.Phase == Held || t.Phase == Done || t.LastTry || t.Changed || t.Seconds >= mostSeconds || t.Seconds > 0 && t.Second == nil {
		return false
	}
	if s := t.Second; s != nil && !s.Silent && !s.informed() {
		return false
	}
	best := t.best(now)
	return best.Silent || best.informed() && best.ends(now).After(t.Deadline)
}

// double starts a second attempt at each hopeless task, if one that costs what its siblings do would
// end well before it. That replaces any second attempt that it has.
func (j *Job) double(now time.Time, f *admission.Fleet, s *Stage, trial *admission.Trial) {
	var costs []api.CPUTime
	var stragglers []*Task
	allowed := 1 + int(doubledShare*float64(len(s.Tasks)))
	for i := range s.Tasks {
		t := &s.Tasks[i]
		if t.Phase == Done || t.informed() {
			costs = append(costs, t.whole(0))
		}
		if allowed -= min(1, t.Seconds); t.hopeless(now) {
			stragglers = append(stragglers, t)
		}
	}
	if len(stragglers) == 0 {
		return
	}
	slices.Sort(costs)
	slices.SortStableFunc(stragglers, func(a, b *Task) int { return b.ends(now).Compare(a.ends(now)) })
	for _, t := range stragglers {
		second := &Task{Promise: admission.Promise{Request: t.Request}, Index: t.Index, Phase: Ready, Least: t.Least, Changed: true}
		second.Job, second.Work, second.Finish, second.LastTry = SecondID(t.Job), t.Work-t.Granted, api.FinishBy, true
		second.Avoid, second.Typical = cmp.Or(t.Second, t).Host, cmp.Or(t.Typical, second.Work)
		if !t.Known && len(costs) > 1 {
			second.Typical = costs[(len(costs)-1)/2]
		}
		h, _ := f.Usual(&second.Request)
		takes := func(o outlook) time.Duration {
			alone := load{tasks: 1, fresh: 1, work: o.work(second), longest: o.work(second), staged: t.Staged}.length(h, second.Request, h.Capacity, o)
			return time.Duration(headroom * float64(alone.length))
		}
		best := t.best(now)
		if allowed <= 0 && t.Seconds == 0 || !best.Silent && (best.whole(0) < straggles*second.Typical || now.Add(takes(expected)).After(best.ends(now))) {
			continue
		}
		work, memory := second.Work, second.Memory
		if t.Second != nil { // it takes the place of that
			work, memory = 0, 0
		}
		if !j.Room.has(work, memory) {
			continue
		}
		for _, stretch := range []time.Duration{1, 2} {
			var fits bool
			second.Deadline = times.Earlier(j.Deadline, times.Later(t.Deadline, now.Add(stretch*takes(atWorst))))
			if second.Host, fits = trial.Add(second.Request); fits {
				t.Second, t.Seconds, allowed = second, t.Seconds+1, allowed-1+min(1, t.Seconds)
				j.Room.take(work, memory)
				break
			}
		}
	}
}
