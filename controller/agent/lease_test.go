package agent

import (
	"io"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

func (r *rig) leased(length time.Duration, s script) agentapi.Assignment {
	a := r.reserved("lease", 100, 0, length+api.ShutdownTime, s)
	a.Spec.Deadline, a.Lease = time.Now().Add(length), &api.Terms{Rate: 0.5}
	return a
}

// obedient runs until it is asked to stop.
func obedient(outputs ...entry) script {
	return func(g *guest) {
		g.boot()
		select {
		case <-g.stop:
			g.exit(protocol.Exit{Code: 143}, outputs...)
		case <-g.Done():
		}
	}
}

func TestALeaseIsAskedToShutDownAtItsEnd(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		began, a := time.Now(), r.leased(3*time.Minute, obedient())
		r.run(a)
		r.awaitQuota(a)
		if result := r.awaitSuccess(a); result.ExitCode != 0 {
			t.Errorf("%+v", result)
		}
		r.wantElapsed(began, 3*time.Minute)
	})
}

func TestALeaseThatIgnoresItsEndIsPoweredOffWithinItsReservation(t *testing.T) {
	onRig(t, func(_ *testing.T, r *rig) {
		began, a := time.Now(), r.leased(time.Minute, neverEnds)
		r.run(a)
		r.awaitEnd(a, agentapi.Exited, "was powered off")
		r.wantElapsed(began, time.Minute+api.ShutdownTime)
	})
}

func TestALeasesConsoleIsRelayedBothWays(t *testing.T) {
	onRig(t, func(_ *testing.T, r *rig) {
		a := r.leased(time.Hour, func(g *guest) {
			g.boot()
			_, _ = io.CopyN(g.Port(hypervisor.Console), g.Port(hypervisor.Console), 5)
			g.say(hypervisor.Console, "\r\n[  9.1] reboot: Power down\r\n")
		})
		r.run(a)
		r.keys <- "hello"
		r.awaitEnd(a, agentapi.Exited, "shut down from inside")
		r.await("the echo", func() (shown bool) {
			r.locked(func() { shown = len(r.screen) > 5 && r.screen[:5] == "hello" })
			return shown
		})
	})
}

func TestAJobThatIsKilledAtItsDeadlineKeepsItsOutputs(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		a := r.reserved("a", 5, 0, 20*time.Second, obedient(file("partial", "so far")))
		a.Spec.OnLate, a.Spec.Outputs = api.OnLateKill, []string{"partial"}
		r.run(a)
		if result := r.awaitEnd(a, agentapi.Stopped, "killed at its deadline"); len(result.Outputs) != 1 || r.content(result.Outputs[0].Blob) != "so far" {
			t.Errorf("%+v", result)
		}
	})
}
