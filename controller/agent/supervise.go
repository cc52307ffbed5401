package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

const (
	// silenceLimit is how long a guest may take to boot, or go without a
	// heartbeat. Time spent waiting for a CPU does not count.
	silenceLimit = time.Minute
	// callLimit is longer than libvirt waits for a domain's lock.
	callLimit = 40 * time.Second
	// lastLogs is how long a guest that has sealed its result may stay, to send
	// the end of its logs, when its memory is needed.
	lastLogs = 2 * time.Second
)

// watch is an attempt's goroutine while it has a running guest.
type watch struct {
	*attempt
	link  *link
	logs  *logs
	fresh bool // this agent launched the guest, and has been listening since

	status  protocol.Status
	exited  time.Time
	sealed  time.Time
	usage   api.Usage // when the program ended
	written hypervisor.Limits
	lift    *time.Timer
	trouble complaint

	heard       time.Time
	heardWaited api.CPUTime
}

// supervise carries readings from a guest and limits to it, until its result is
// recorded or it must leave memory.
func (t *attempt) supervise(ctx context.Context, logs *logs, fresh bool) error {
	l, err := connect(ctx, t.machine, t.name, logs)
	if err != nil {
		return ending{agentapi.Vanished, "its guest is gone"}
	}
	defer l.close()
	w := watch{
		attempt: t, link: l, logs: logs, fresh: fresh, heard: time.Now(), lift: time.NewTimer(0),
		trouble: complaint{log: t.log, doing: "steering its guest"},
	}
	defer w.lift.Stop()
	if !fresh {
		w.rewind()
	}
	if err := w.sample(ctx); err != nil {
		return err
	}
	w.heardWaited = t.snapshot().reading.Waited
	t.update(func(s *snapshot) { s.steerable = true })
	defer t.update(func(s *snapshot) { s.steerable = false })

	for w.status.Sealed == nil || !logs.reach(w.status.Sealed.Logs) {
		if err := w.step(ctx); err != nil {
			return err
		}
	}
	// Until the result is on disk, the next agent could only have it from the guest.
	o := w.outcome(ctx)
	if t.milestone(func(s *snapshot) { s.end(o) }) == nil { // conclude tries again
		l.order(protocol.Order{Release: true})
	}
	return nil
}

// step waits for one event and deals with it.
func (w *watch) step(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-w.link.broken:
		return w.broke(ctx, err)
	case status := <-w.link.statuses:
		err = w.hear(ctx, status)
	case sampled := <-w.polls:
		err = cmp.Or(w.sample(ctx), w.checkPulse())
		sampled <- struct{}{}
	case <-w.logs.received:
	case <-w.lift.C:
	case <-w.wake:
	}
	if err != nil {
		return err
	}
	if !w.snapshot().welcome && time.Since(w.sealed) > lastLogs {
		return errUnwelcome
	}
	w.actuate(ctx)
	w.storeChanges()
	return nil
}

// sample fails only if the guest is gone. Guests outlive a restart of libvirt.
func (w *watch) sample(ctx context.Context) error {
	call, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	sample, err := w.machine.Sample(call, w.name)
	if errors.Is(err, hypervisor.ErrGone) {
		return w.broke(ctx, err)
	}
	if err == nil {
		w.update(func(s *snapshot) {
			s.reading.At, s.reading.CPU, s.reading.Waited = time.Now(), s.BaseCPU+sample.CPU, sample.Waited
		})
	}
	w.note(ctx, err)
	return nil
}

// note leaves out what is not news: a guest that has gone is dealt with when its
// ports close.
func (w *watch) note(ctx context.Context, err error) {
	if ctx.Err() == nil && !errors.Is(err, hypervisor.ErrGone) {
		w.trouble.note(err)
	}
}

// actuate writes the controller's limits, if they have changed.
func (w *watch) actuate(ctx context.Context) {
	setting, now := w.snapshot().setting, time.Now()
	limits := hypervisor.Limits{Quota: setting.QuotaAt(now), Shares: setting.Shares}
	if w.status.Exit != nil { // a result is never held back
		limits.Quota = 0
	}
	if limits.Quota > 0 && !setting.Lift.IsZero() {
		w.lift.Reset(setting.Lift.Sub(now))
	}
	if limits == w.written || limits.Shares == 0 {
		return
	}
	call, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	err := w.machine.SetLimits(call, w.name, limits)
	if w.note(ctx, err); err == nil {
		w.written = limits
	}
}

func (w *watch) hear(ctx context.Context, status protocol.Status) error {
	if status.Seq <= w.status.Seq || w.status.Exit != nil && status.Exit == nil {
		return nil
	}
	before, now := w.status, time.Now()
	if w.status = status; status.Sealed != nil && w.sealed.IsZero() {
		w.sealed = now
	}
	starts, ends := w.snapshot().StartedAt.IsZero(), status.Exit != nil && before.Exit == nil
	if starts || ends {
		if err := w.sample(ctx); err != nil {
			return err
		}
	}
	w.update(func(s *snapshot) {
		w.heard, w.heardWaited = now, s.reading.Waited
		if starts {
			w.start(s, now)
		}
		if status.Progress != nil {
			s.reading.Progress, s.reading.ProgressAt = *status.Progress, now
		}
		if len(s.Spec.Outputs) > 0 {
			s.reading.Storing = w.costs.storingTime(api.Bytes(status.OutputBytes))
		}
		if ends {
			s.reading.Phase = controller.Finishing
			w.exited, w.usage = now, api.Usage{CPUTime: s.used(), Progress: max(s.reading.Progress, s.setting.Progress)}
		}
	})
	if w.logs.takeMissed() || before.Sealed != nil && !w.fresh {
		w.rewind()
	}
	return nil
}

// start notes the program's start. Until then only Pacer's own code has run in
// the guest, so this measure of a boot can be trusted.
func (w *watch) start(s *snapshot, now time.Time) {
	s.StartedAt, s.Boot, s.unwritten = now, s.reading.CPU, true
	if w.fresh {
		w.costs.booted(s.Boot)
	} else { // it may have started while no agent was listening
		s.Boot = min(s.Boot, w.costs.current().Boot)
	}
	s.reading.Phase, s.reading.Boot = controller.Running, s.Boot
	w.changed.raise()
}

func (w *watch) rewind() { w.link.order(protocol.Order{Rewind: new(w.logs.size())}) }

func (w *watch) checkPulse() error {
	r := w.snapshot().reading
	if r.At.Sub(w.heard)-(r.Waited-w.heardWaited).At(1) < silenceLimit {
		return nil
	}
	what := "its guest sent no heartbeat for "
	if r.Phase == controller.Booting {
		what = "its guest did not boot in "
	}
	return ending{agentapi.Crashed, w.link.lastWords(what + api.FormatDuration(silenceLimit))}
}

// broke explains the loss of a guest, or of one of its ports.
func (w *watch) broke(ctx context.Context, cause error) error {
	if errors.Is(cause, protocol.ErrGarbage) {
		return verdict(fmt.Sprintf("its guest sent more than %d lines of garbage; the last was %s", garbageLines, clip(cause.Error())))
	}
	if _, explained := errors.AsType[ending](cause); explained {
		return cause
	}
	pause(ctx, 100*time.Millisecond) // for the end of the console
	switch {
	case w.link.crash() != "":
		return ending{agentapi.Crashed, w.link.lastWords("its guest crashed")}
	case w.snapshot().StartedAt.IsZero():
		return ending{agentapi.Crashed, "its guest stopped before it had booted"}
	}
	return ending{agentapi.Vanished, "its guest stopped without a result"}
}

func (w *watch) outcome(ctx context.Context) outcome {
	exit, seal, spec := w.status.Exit, w.status.Sealed, w.snapshot().Spec
	o := outcome{Archive: seal.Archive, exitedAt: w.exited, Result: agentapi.Result{
		Ending: agentapi.Exited, Usage: w.usage, Incomplete: seal.Error != "",
		ExitCode: exit.Code, Signal: clip(exit.Signal), OutOfMemory: exit.OutOfMemory,
	}}
	switch {
	case exit.Error != "":
		o.Reason = clip(exit.Error)
	case exit.OutOfMemory:
		o.Reason = fmt.Sprintf("it ran out of memory; its guest has %s, so give it more with --memory", spec.Memory)
	case exit.Signal != "":
		o.Reason = "it was killed by " + o.Signal
	case exit.Code != 0:
		o.Reason = fmt.Sprint("it exited with code ", exit.Code)
	case seal.Error != "":
		o.Reason = clip(seal.Error)
	case seal.Truncated:
		o.Reason = fmt.Sprintf("its log was cut off at %s; write large results to an --output", api.Bytes(protocol.MaxLog))
	}

	curve := make(chan controller.Curve, 1)
	w.wantsCurve <- curve
	w.changed.raise()
	select {
	case o.Curve = <-curve:
	case <-ctx.Done():
	}
	return o
}
