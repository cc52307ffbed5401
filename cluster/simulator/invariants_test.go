package simulator

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
	"github.com/pacer-vm/pacer/internal/times"
)

// checkState has the invariants that hold of the state after every step.
func checkState(now time.Time, view *state.View) (err error) {
	for host := range view.Hosts.All() {
		err = errors.Join(err, checkNotOversold(now, host, view.On(host.ID).Attempts))
	}
	for job := range view.Jobs.All() {
		err = errors.Join(err, checkJob(view, job))
	}
	for lease := range view.Leases.All() {
		if lease.State.Final() == view.Latest(lease.ID).Live() {
			err = errors.Join(err, fmt.Errorf("lease %s is %s, and its attempt is %s", lease.ID, lease.State, view.Latest(lease.ID).State()))
		}
	}
	return errors.Join(err, checkSeries(view))
}

func checkNotOversold(now time.Time, host state.Host, attempts []state.PlacedAttempt) error {
	var rises []time.Time
	for _, a := range attempts {
		rises = append(rises, a.Reservation.Start)
		for _, step := range a.Reservation.Steps {
			rises = append(rises, step.From)
		}
	}
	for _, t := range rises {
		t = times.Later(t, now)
		var sold model.Resources
		for _, a := range attempts {
			sold.CPU += a.Reservation.RateAt(t)
			if a.Reservation.Holds(t) {
				sold = sold.Add(admission.FootprintOf(a.Size))
			}
		}
		if !sold.Within(model.Resources{CPU: host.Machine.Capacity + 1e-6, Memory: host.Machine.Memory, Disk: host.Machine.GuestDisk()}) {
			return fmt.Errorf("host %s has sold %v at %s", host.ID, sold, t.Sub(epoch))
		}
	}
	return nil
}

func checkJob(view *state.View, job *model.Job) error {
	live := view.LiveAttemptsOf(job.ID)
	if job.State.Final() == (len(live) > 0) {
		return fmt.Errorf("job %s is %s, with %d live attempts", job.ID, job.State, len(live))
	}
	successes := func(task model.Task) (n int) {
		for _, a := range slices.Concat(view.Attempts.Get(task.ID), view.Attempts.Get(model.BackupID(task.ID))) {
			if a.Succeeded() {
				n++
			}
		}
		return n
	}
	for _, task := range job.Tasks {
		if n := successes(task); n > 1 || n == 0 && job.State == api.Succeeded {
			return fmt.Errorf("task %s has succeeded %d times, and its job is %s", task.ID, n, job.State)
		}
		carriedOn := func(a *model.Attempt) bool {
			took := func(c *state.Checkpoint) bool { return c.Attempt == a.ID.Number }
			return !a.Live() && a.End.Outcome == model.Moved || slices.ContainsFunc(view.CheckpointsOf(task.ID), took)
		}
		if n := len(slices.DeleteFunc(slices.Clone(view.Attempts.Get(task.ID)), carriedOn)); n > 1+*job.Spec.Retries {
			return fmt.Errorf("task %s has had %d attempts, with %d retries", task.ID, n, *job.Spec.Retries)
		}
	}
	for _, a := range live {
		task := job.Tasks[a.Task]
		var needs []model.Task
		for _, stage := range job.Stages[task.Stage].After {
			needs = append(needs, job.TasksOf(stage)...)
		}
		for _, stage := range job.Stages[task.Stage].Follows {
			needs = append(needs, job.TasksOf(stage)[task.Index])
		}
		if !a.Held && slices.ContainsFunc(needs, func(need model.Task) bool { return successes(need) == 0 }) {
			return fmt.Errorf("task %s may run before its inputs are there", task.ID)
		}
	}
	return nil
}

// checkSeries also holds the indexes to the attempts that they are made from.
func checkSeries(view *state.View) error {
	var memory api.Bytes
	for series := range view.Attempts.All() {
		if slices.ContainsFunc(series[:len(series)-1], (*model.Attempt).Live) {
			return fmt.Errorf("%s has a live attempt before its last", series[0].ID.Series)
		}
		a := series[len(series)-1]
		memory += a.Share().Memory
		if arrival := view.Latest(model.ArrivalID(a.Series())); (arrival != nil) != (view.Latest(a.Series()).Move.ID != 0) {
			return fmt.Errorf("the move of %s and the room that is held for it disagree", a.Series())
		}
		if !a.Live() && slices.ContainsFunc(view.CheckpointsOf(a.ID.Series), func(c *state.Checkpoint) bool { return !c.Obsolete }) {
			return fmt.Errorf("%s has ended, and keeps a checkpoint", a.ID.Series)
		}
		listed := slices.ContainsFunc(view.On(a.Host).Attempts, func(placed state.PlacedAttempt) bool { return placed.ID == a.ID })
		if listed != (a.Live() && a.Host != "") {
			return fmt.Errorf("%v is %s on host %q, whose list disagrees", a.ID, a.State(), a.Host)
		}
	}
	if used := view.Used(api.DefaultTenant).Memory; used != memory {
		return fmt.Errorf("the tenant's quota counts %s, and its attempts have %s", used, memory)
	}
	return nil
}

// checkOp fails if an operation that is being stored would change what has ended.
func checkOp(view *state.View, op state.Op) error {
	switch op := op.(type) {
	case state.SetStatus:
		if was := view.Jobs.Get(op.Job).State; was.Final() {
			return fmt.Errorf("job %s was %s, and becomes %s", op.Job, was, op.Status.State)
		}
	case state.PutAttempt:
		if was := view.Attempt(op.Attempt.ID); was != nil && !was.Live() && !reflect.DeepEqual(was, op.Attempt) {
			return fmt.Errorf("%v had ended, and is overwritten", was.ID)
		}
	}
	return nil
}

// checkOnlyCopy fails if a guest that has been moved could also run where it came from.
func checkOnlyCopy(hosts []*host, moved *guest) error {
	before := model.AttemptID{Series: moved.attempt.ID.Series, Number: moved.attempt.ID.Number - 1}
	for _, h := range hosts {
		if slices.ContainsFunc(h.guests, func(g *guest) bool { return g.attempt.ID == before && g.result == nil && !g.paused() }) {
			return fmt.Errorf("%v starts while %v can still run on host %s", moved.attempt.ID, before, h.id)
		}
	}
	return nil
}

// launches are the hosts on which attempts have had guests.
type launches map[model.AttemptID]api.HostID

// add fails if an attempt is given a second guest.
func (l launches) add(a *model.Attempt) error {
	if first, again := l[a.ID]; again {
		return fmt.Errorf("%v is started on host %s, and was on host %s", a.ID, a.Host, first)
	}
	l[a.ID] = a.Host
	return nil
}
