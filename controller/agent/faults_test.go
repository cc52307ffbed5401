package agent

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/controller/agent/attempt"
	"github.com/pacer-vm/pacer/controller/agent/guestlink"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

func TestAGuestThatFailsIsExplainedAndRemoved(t *testing.T) {
	starts := func(g *guest) {
		g.beat()
		time.Sleep(2 * time.Second)
	}
	for name, c := range map[string]struct {
		script script
		after  time.Duration
		ending agentapi.Ending
		reason string
	}{
		"never boots": {(*guest).hang, attempt.SilenceLimit, agentapi.Crashed, "its guest did not boot in 1m"},
		"spins and never boots": {
			func(g *guest) { g.Compute(1e5) },
			attempt.SilenceLimit, agentapi.Crashed, "its guest did not boot in 1m",
		},
		"goes silent": {
			func(g *guest) { starts(g); g.beat(); g.hang() },
			2*time.Second + attempt.SilenceLimit, agentapi.Crashed, "its guest sent no heartbeat for 1m",
		},
		"panics": {
			func(g *guest) { starts(g); g.panics("not syncing: Attempted to kill init!") },
			2 * time.Second, agentapi.Crashed, "its guest crashed: Kernel panic - not syncing: Attempted to kill init!",
		},
		"panics after filling its console": {
			func(g *guest) {
				starts(g)
				g.say(hypervisor.Console, strings.Repeat("noise\n", guestlink.ConsoleKept/2))
				g.panics("out of memory")
			},
			2 * time.Second, agentapi.Crashed, "its guest crashed: Kernel panic - out of memory",
		},
		"panics and hangs": {
			func(g *guest) { g.panics("no init found"); g.hang() },
			attempt.SilenceLimit, agentapi.Crashed, "did not boot in 1m: Kernel panic - no init found",
		},
		"stops while booting": {
			func(*guest) { time.Sleep(time.Second) },
			time.Second, agentapi.Crashed, "its guest stopped before it had booted",
		},
		"stops while running": {starts, 2 * time.Second, agentapi.Vanished, "its guest stopped without a result"},
	} {
		t.Run(name, func(t *testing.T) {
			onRig(t, func(_ *testing.T, r *rig) {
				job, began := r.bestEffort("job", c.script), time.Now()
				r.run(job)
				r.awaitEnd(job, c.ending, c.reason)
				r.wantElapsed(began, c.after)
				r.awaitNoGuests()
			})
		})
	}
}

func TestAGuestThatIsStarvedOfCPUIsNotTakenForDead(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		starved, hog := r.bestEffort("starved", computes(1)), r.reserved("hog", 170, 0, 100*time.Second, computes(170))
		hog.Spec.CPUs = r.offer.CPUs
		began := time.Now()
		r.run(starved, hog)
		if boot := r.awaitSuccess(starved).StartedAt.Sub(began); boot < attempt.SilenceLimit {
			t.Errorf("it booted in %v, so it was not starved", boot)
		}
	})
}

func TestGuestsThatSpinOnMoreVCPUsThanThereAreCPUsAreStillGivenUpOn(t *testing.T) {
	onRig(t, func(_ *testing.T, r *rig) {
		spins := func(g *guest) { g.Compute(1e5) }
		one, other, began := r.bestEffort("one", spins), r.bestEffort("other", spins), time.Now()
		one.Spec.CPUs, other.Spec.CPUs = r.offer.CPUs, r.offer.CPUs
		r.run(one, other)
		r.awaitEnd(one, agentapi.Crashed, "its guest did not boot in 1m")
		r.wantElapsed(began, 2*attempt.SilenceLimit) // each vCPU waits for half of the time
	})
}

func TestAHostWhoseBootsAreSlowWaitsLongerForOne(t *testing.T) {
	onRig(t, func(_ *testing.T, r *rig) {
		r.probed = 100
		slow := r.bestEffort("slow", func(g *guest) { g.Compute(r.probed); computes(1)(g) })
		stuck := r.bestEffort("stuck", (*guest).hang)
		r.run(slow, stuck)
		r.awaitSuccess(slow)
		r.awaitEnd(stuck, agentapi.Crashed, "its guest did not boot in 5m")
	})
}

func TestAFewLinesOfGarbageAreTolerated(t *testing.T) {
	onRig(t, func(_ *testing.T, r *rig) {
		job := r.bestEffort("job", func(g *guest) {
			g.say(protocol.ControlPort, "ress\":0.5}\n\x00\xff\n"+`{"v":1,"seq":900,"progress":7}`+"\n"+strings.Repeat("x", 2*protocol.MaxLine)+"\n")
			g.say(protocol.LogPort, `{"stream":9,"offset":0,"data":"eA=="}`+"\n")
			computes(2)(g)
		})
		r.run(job)
		r.awaitSuccess(job)
	})
}

func TestEndlessGarbageEndsTheJob(t *testing.T) {
	for _, port := range []string{protocol.ControlPort, protocol.LogPort} {
		onRig(t, func(_ *testing.T, r *rig) {
			job := r.bestEffort("job", func(g *guest) {
				g.beat()
				g.say(port, strings.Repeat("garbage\n", guestlink.GarbageLines+1))
				g.hang()
			})
			r.run(job)
			r.awaitEnd(job, agentapi.Stopped, "its guest sent more than 64 lines of garbage; the last was not a message")
			r.awaitNoGuests()
		})
	}
}

func TestAFloodOfHeartbeatsIsSlowedAndLeavesItsNeighbourOnTime(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		const seconds, most = 30, (30 + 1) * guestlink.StatusesPerSecond
		var taken atomic.Int64
		flooder := r.bestEffort("flooder", func(g *guest) {
			// With no bound, a flood that was read would stop virtual time.
			for taken.Load() < 10*most && g.beat() {
				taken.Add(1)
			}
		})
		neighbour := r.paced("neighbour", 5, seconds*time.Second)
		r.run(flooder, neighbour)
		r.awaitSuccess(neighbour)
		r.wantJustInTime(neighbour)
		if n := taken.Load(); n < most/2 || n > most || !r.guest(flooder).Running {
			t.Errorf("%d heartbeats were read in %d s, from a guest that is %+v", n, seconds, r.guest(flooder))
		}
	})
}
