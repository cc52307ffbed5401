package attempt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/controller/agent/guestlink"
	"github.com/pacer-vm/pacer/controller/agent/storage"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/wait"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// This file says how an attempt has ended, and why.

// ending is an error that says how an attempt ended whose program did not end by itself.
type ending struct {
	kind   agentapi.Ending
	reason string
}

func (e ending) Error() string { return e.reason }

var (
	errHostShutDown = ending{agentapi.Vanished, "its host was shut down"}
	errLeaseOver    = ending{kind: agentapi.Exited}

	// With these there is no result.
	errUnassigned  = errors.New("the cluster no longer wants it")
	errHostRemoved = errors.New("its host has been removed from the cluster")
)

// stoppedBecause is the ending of an attempt that Pacer stops, and does not try again.
func stoppedBecause(reason string) error { return ending{agentapi.Stopped, reason} }

// endingOf takes an error that is no ending for a crash.
func endingOf(err error) ending {
	if e, ok := errors.AsType[ending](err); ok {
		return e
	}
	return ending{agentapi.Crashed, err.Error()}
}

// checkHeartbeat fails if the guest has been silent for too long.
func (v *supervisor) checkHeartbeat() error {
	s := v.Snapshot()
	r := s.reading
	limit, what := SilenceLimit, "its guest sent no heartbeat for %s"
	switch {
	case r.Phase == controller.Booting && s.OwnKernel():
		limit, what = LongestBoot, "its image did not start pacer-guest in %s; a VM image needs cloud-init, with the NoCloud source"
	case r.Phase == controller.Booting:
		limit, what = max(limit, (3*v.env.Costs.Current().Boot).At(1)), "its guest did not boot in %s"
	}
	switch {
	case silence(v.atHeartbeat, r) < limit, v.limitsFixed.Load(): // a copy may have paused it
	case s.Lease == nil || r.Phase == controller.Booting && !s.OwnKernel():
		return ending{agentapi.Crashed, v.link.WithCrash(fmt.Sprintf(what, api.FormatDuration(limit)))}
	case s.StartedAt.IsZero(): // a lease need not run pacer-guest, so it is taken to have started
		v.sawBoot = false
		v.update(func(s *Snapshot) { v.noteStart(s, r.At) })
	}
	return nil
}

// silence is the time between two readings, less what the guest spent waiting for a CPU.
// Its vCPUs wait side by side, so their total is spread over as many as were ready to run.
func silence(from, to controller.Reading) time.Duration {
	elapsed, waited := to.At.Sub(from.At), to.Waited-from.Waited
	if elapsed <= 0 {
		return 0
	}
	ready := (to.CPU - from.CPU + waited).Over(elapsed)
	return elapsed - waited.At(max(1, ready))
}

// explainLoss explains the loss of a guest, or of one of its ports.
func (v *supervisor) explainLoss(ctx context.Context, cause error) error {
	if errors.Is(cause, protocol.ErrGarbage) {
		return stoppedBecause(fmt.Sprintf("its guest sent more than %d lines of garbage; the last was %s", guestlink.GarbageLines, guestlink.Clip(cause.Error())))
	}
	if errors.Is(cause, storage.ErrWritingLogs) {
		return cause
	}
	wait.For(ctx, 100*time.Millisecond) // for the end of the console
	switch s := v.Snapshot(); {
	case s.stopReason != nil:
		return s.stopReason
	case s.Lease != nil && v.link.PoweredDown():
		return ending{agentapi.Exited, "it was shut down from inside"}
	case v.link.Crash() != "":
		return ending{agentapi.Crashed, v.link.WithCrash("its guest crashed")}
	case s.StartedAt.IsZero():
		return ending{agentapi.Crashed, "its guest stopped before it had booted"}
	}
	return ending{agentapi.Vanished, "its guest stopped without a result"}
}

// outcome is the result of a guest that is complete.
func (v *supervisor) outcome(ctx context.Context) storage.Outcome {
	s := v.Snapshot()
	exit, seal := v.status.Exit, v.status.Sealed
	o := storage.Outcome{Archive: seal.Archive, ExitedAt: v.exitedAt, Result: agentapi.Result{
		Ending: agentapi.Exited, Usage: v.usage, Boot: s.Boot, BootWait: api.Seconds(s.setting.BootWait.Seconds()), Incomplete: seal.Error != "",
		ExitCode: exit.Code, Signal: guestlink.Clip(exit.Signal), OutOfMemory: exit.OutOfMemory,
	}}
	if !s.Origin.IsZero() { // its boot was another attempt's
		o.Boot = 0
	}
	switch {
	case !v.stopAskedAt.IsZero():
		stopped := endingOf(s.stopReason)
		o.Ending, o.Reason = stopped.kind, stopped.reason
		o.ExitCode, o.Signal = 0, "" // they are Pacer's doing
	case exit.Error != "":
		o.Reason = guestlink.Clip(exit.Error)
	case exit.OutOfMemory:
		o.Reason = fmt.Sprintf("it ran out of memory with %s; %s", s.Spec.Memory, askForMore("--memory", s.Spec.Memory, api.MaxMemory))
	case exit.OutOfDisk:
		scratch := s.Spec.ScratchSize()
		o.Reason = fmt.Sprintf("it filled its %s of scratch space; %s", scratch, askForMore("--scratch", scratch, api.MaxScratch))
	case exit.Signal != "":
		o.Reason = "it was killed by " + o.Signal
	case exit.Code != 0:
		o.Reason = fmt.Sprint("it exited with code ", exit.Code)
	}
	if exit.Error == "" { // a program that never started has left nothing out
		o.Reason = withOmissions(o.Reason, *seal)
	}

	curve := make(chan controller.Curve, 1)
	v.wantsCurve <- curve
	v.env.Changed.Raise()
	select {
	case o.Curve = <-curve:
	case <-ctx.Done():
	}
	return o
}

// askForMore advises twice a size that was too small, since nothing shows how much more was needed.
func askForMore(flag string, had, most api.Bytes) string {
	if had >= most {
		return "no guest can have more"
	}
	size := min(2*had, most)
	unit, suffix := api.MiB, "M"
	if size%api.GiB == 0 || size > 10*api.GiB {
		unit, suffix = api.GiB, "G"
	}
	return fmt.Sprintf("try %s %d%s", flag, (size+unit-1)/unit, suffix)
}

// withOmissions adds to a reason, which may be empty, what the guest could not hand over.
func withOmissions(reason string, seal protocol.Seal) string {
	parts := []string{reason, guestlink.Clip(seal.Error), guestlink.Clip(seal.Skipped)}
	if seal.Truncated {
		parts = append(parts, fmt.Sprintf("its log was cut off at %s; write large results to an --output", api.Bytes(protocol.MaxLog)))
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}
