package agent

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

const (
	// silenceLimit is how long a guest may go without a heartbeat, and on most hosts how long it
	// may take to boot. Time spent waiting for a CPU does not count.
	silenceLimit = time.Minute
	// longestBoot is the same for a VM image, and for a host's trial guest.
	longestBoot = 10 * time.Minute
	// longestStall is the time between two samples past which the agent itself is taken
	// to have been held up, and unable to listen.
	longestStall = 2 * time.Second
	// lastLogs is how long a guest that has sealed its result may stay, to send
	// the end of its logs, when its memory is needed.
	lastLogs = 2 * time.Second
)

// watch is an attempt's goroutine while it has a running guest. It never waits
// for libvirt, so it hears the guest whatever becomes of that.
type watch struct {
	*attempt
	link     *link
	logs     *logs
	actuator *actuator
	fresh    bool // this agent launched the guest, and has been listening since

	status  protocol.Status
	exited  time.Time
	sealed  time.Time
	usage   api.Usage // when the program ended
	asked   time.Time // when the guest was last asked to stop
	hold    *hold     // nil unless it is making way for another guest
	hurried time.Time // until when it has CPU to obey an order, whatever the controller says
	lift    *time.Timer
	trouble complaint
	heard   controller.Reading // at the last heartbeat
}

// supervise carries readings from a guest and limits to it, until its result is
// recorded or it must leave memory.
func (t *attempt) supervise(ctx context.Context, logs *logs, fresh bool) error {
	connected := context.WithoutCancel(ctx) // a guest is drained after ctx has ended
	l, err := connect(connected, t.driver, t.name, logs)
	if err != nil {
		return ending{agentapi.Vanished, "its guest is gone"}
	}
	defer l.close()
	w := watch{
		attempt: t, link: l, logs: logs, actuator: t.startActuator(connected), fresh: fresh, lift: time.NewTimer(0),
		trouble: complaint{log: t.log, doing: "sampling its guest"},
	}
	defer w.actuator.stop()
	defer w.lift.Stop()
	if !fresh {
		w.rewind()
	}
	if s := t.snapshot(); s.SavedCPU > 0 && s.StartedAt.IsZero() {
		// It was saved while it booted, and has yet to ask for the time.
		l.order(protocol.Order{Hold: time.Now().UnixNano()})
	}
	if t.snapshot().Lease != nil {
		l.relayConsole(t.servers, t.id.Job)
	}
	if err := w.sample(ctx); err != nil {
		return err
	}
	w.heard = t.snapshot().reading
	w.heard.At = time.Now()
	t.update(func(s *snapshot) { s.steerable = true })
	defer t.update(func(s *snapshot) { s.steerable = false })

	if err := w.awaitResult(ctx); err != nil {
		if w.hold != nil && ctx.Err() != nil { // it is not going to be saved
			w.resumeProgram()
		}
		if errors.Is(context.Cause(ctx), errUnassigned) {
			w.drain()
		}
		return err
	}
	// Until the result is on disk, the next agent could only have it from the guest.
	o := w.outcome(ctx)
	if t.milestone(func(s *snapshot) { s.end(o) }) == nil { // conclude tries again
		l.order(protocol.Order{Release: true})
	}
	return nil
}

// awaitResult returns nil when the guest has handed over its result and all its logs.
func (w *watch) awaitResult(ctx context.Context) error {
	for !w.complete() {
		if err := w.step(ctx); err != nil {
			return err
		}
		if w.makeWay() {
			return cmp.Or(w.sample(ctx), errUnwelcome)
		}
	}
	return nil
}

func (w *watch) complete() bool { return w.status.Sealed != nil && w.logs.reach(w.status.Sealed.Logs) }

// step waits for one event and deals with it.
func (w *watch) step(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-w.link.broken:
		return w.broke(ctx, err)
	case err := <-w.actuator.gone:
		return w.broke(ctx, err)
	case status := <-w.link.statuses:
		err = w.hear(ctx, status)
	case held := <-w.link.held:
		w.hearHeld(held)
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
	w.askToStop()
	w.actuate()
	w.storeChanges()
	return nil
}

// askToStop asks every second, since a guest that is still booting may not hear.
func (w *watch) askToStop() {
	s := w.snapshot()
	if s.windingUp == nil || w.status.Exit != nil || time.Since(w.asked) < time.Second {
		return
	}
	w.asked = time.Now()
	if s.Lease != nil {
		w.update(func(s *snapshot) { s.reading.Phase = controller.Finishing })
	}
	if s.Lease == nil || !s.OwnKernel() {
		w.link.order(protocol.Order{Stop: true})
		return
	}
	w.actuator.powerButton.Raise()
}

// sample fails only if the guest is gone.
func (w *watch) sample(ctx context.Context) error {
	sample, err := w.driver.Sample(w.name)
	if errors.Is(err, hypervisor.ErrGone) {
		return w.broke(ctx, err)
	}
	w.trouble.note(err)
	if err == nil {
		w.update(func(s *snapshot) { w.takeSample(s, sample, time.Now()) })
	}
	return nil
}

func (w *watch) takeSample(s *snapshot, sample hypervisor.Sample, now time.Time) {
	before := s.reading
	s.reading.At = now
	s.reading.CPU = s.BaseCPU + sample.CPU
	s.reading.Waited = s.BaseWaited + sample.Waited
	if now.Sub(before.At) > longestStall {
		w.heard = skip(w.heard, before, s.reading)
	}
}

// skip moves the reading at a guest's last heartbeat on by what passed between two
// others, so that the time between those does not count as its silence.
func skip(heard, from, to controller.Reading) controller.Reading {
	if heard.At.After(from.At) {
		return to
	}
	heard.At = heard.At.Add(to.At.Sub(from.At))
	heard.CPU += to.CPU - from.CPU
	heard.Waited += to.Waited - from.Waited
	return heard
}

// actuate passes on the controller's limits.
func (w *watch) actuate() {
	setting, now := w.snapshot().setting, time.Now()
	limits := hypervisor.Limits{Quota: setting.QuotaAt(now), Shares: setting.Shares}
	if w.status.Exit != nil { // a result is never held back
		limits.Quota = 0
	}
	if now.Before(w.hurried) {
		limits = hypervisor.Limits{Shares: max(limits.Shares, launchLimits.Shares)}
	}
	if limits.Quota > 0 && !setting.Lift.IsZero() {
		w.lift.Reset(setting.Lift.Sub(now))
	}
	if limits.Shares > 0 {
		w.actuator.want(limits)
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
		w.heard, s.address = s.reading, status.Address
		w.heard.At = now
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
			w.exited, w.usage = now, api.Usage{CPUTime: s.used(), Waited: s.reading.Waited, Progress: max(s.reading.Progress, s.setting.Progress)}
		}
	})
	if w.logs.takeMissed() || before.Sealed != nil && !w.fresh {
		w.rewind()
	}
	return nil
}

// start notes the program's start. Without an image only Pacer's own code has run
// until then, so that measure of a boot holds for everyone's.
func (w *watch) start(s *snapshot, now time.Time) {
	s.StartedAt, s.Boot, s.unwritten = w.clock.toCluster(now), s.reading.CPU, true
	switch {
	case !w.fresh: // it may have started while no agent was listening
		s.Boot = min(s.Boot, admission.BootCost(w.costs.current().Boot, cmp.Or(s.Root, &api.Root{}).Format, 0))
	case s.Root != nil:
		w.images.booted(s.Root.Digest, s.Boot)
	default:
		w.costs.booted(s.Boot)
	}
	s.reading.Phase, s.reading.Boot = controller.Running, s.Boot
	w.changed.Raise()
}

func (w *watch) rewind() { w.link.order(protocol.Order{Rewind: new(w.logs.size())}) }
