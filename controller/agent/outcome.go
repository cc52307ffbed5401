package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/wait"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// This file says how a guest that is being watched has ended, and why.

func (w *watch) checkPulse() error {
	s := w.snapshot()
	r, limit, what := s.reading, silenceLimit, "its guest sent no heartbeat for %s"
	switch {
	case r.Phase == controller.Booting && s.OwnKernel():
		limit, what = longestBoot, "its image did not start pacer-guest in %s; a VM image needs cloud-init, with the NoCloud source"
	case r.Phase == controller.Booting:
		limit, what = max(limit, (3*w.costs.current().Boot).At(1)), "its guest did not boot in %s"
	}
	switch {
	case silence(w.heard, r) < limit:
	case s.Lease == nil || r.Phase == controller.Booting && !s.OwnKernel():
		return ending{agentapi.Crashed, w.link.lastWords(fmt.Sprintf(what, api.FormatDuration(limit)))}
	case s.StartedAt.IsZero(): // a lease is its tenant's to do with, pacer-guest or none
		w.fresh = false
		w.update(func(s *snapshot) { w.start(s, r.At) })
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

// broke explains the loss of a guest, or of one of its ports.
func (w *watch) broke(ctx context.Context, cause error) error {
	if errors.Is(cause, protocol.ErrGarbage) {
		return verdict(fmt.Sprintf("its guest sent more than %d lines of garbage; the last was %s", garbageLines, clip(cause.Error())))
	}
	if _, explained := errors.AsType[ending](cause); explained {
		return cause
	}
	wait.For(ctx, 100*time.Millisecond) // for the end of the console
	switch s := w.snapshot(); {
	case s.windingUp != nil:
		return s.windingUp
	case s.Lease != nil && w.link.poweredDown():
		return ending{agentapi.Exited, "it was shut down from inside"}
	case w.link.crash() != "":
		return ending{agentapi.Crashed, w.link.lastWords("its guest crashed")}
	case s.StartedAt.IsZero():
		return ending{agentapi.Crashed, "its guest stopped before it had booted"}
	}
	return ending{agentapi.Vanished, "its guest stopped without a result"}
}

func (w *watch) outcome(ctx context.Context) outcome {
	exit, seal, spec := w.status.Exit, w.status.Sealed, w.snapshot().Spec
	o := outcome{Archive: seal.Archive, exitedAt: w.exited, Result: agentapi.Result{
		Ending: agentapi.Exited, Usage: w.usage, Boot: w.snapshot().Boot, Incomplete: seal.Error != "",
		ExitCode: exit.Code, Signal: clip(exit.Signal), OutOfMemory: exit.OutOfMemory,
	}}
	switch {
	case !w.asked.IsZero():
		stopped := failure(w.snapshot().windingUp)
		o.Ending, o.Reason = stopped.Ending, stopped.Reason
		o.ExitCode, o.Signal = 0, "" // they are Pacer's doing
	case exit.Error != "":
		o.Reason = clip(exit.Error)
	case exit.OutOfMemory:
		o.Reason = fmt.Sprintf("it ran out of memory; its guest has %s, so give it more with --memory", spec.Memory)
	case exit.Signal != "":
		o.Reason = "it was killed by " + o.Signal
	case exit.Code != 0:
		o.Reason = fmt.Sprint("it exited with code ", exit.Code)
	}
	if exit.Error == "" { // a program that never started has left nothing out
		o.Reason = withOmissions(o.Reason, *seal)
	}

	curve := make(chan controller.Curve, 1)
	w.wantsCurve <- curve
	w.changed.Raise()
	select {
	case o.Curve = <-curve:
	case <-ctx.Done():
	}
	return o
}

// withOmissions adds to a reason, which may be empty, what the guest could not hand over.
func withOmissions(reason string, seal protocol.Seal) string {
	parts := []string{reason, clip(seal.Error), clip(seal.Skipped)}
	if seal.Truncated {
		parts = append(parts, fmt.Sprintf("its log was cut off at %s; write large results to an --output", api.Bytes(protocol.MaxLog)))
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}
