package agent

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

func TestTheProbeFallsBackToEmulationAndSaysWhy(t *testing.T) {
	panics := func(g *guest) { g.panics("bad CPU"); time.Sleep(time.Second) }
	for name, c := range map[string]struct {
		closed   error
		underKVM script
		want     api.Accelerator
		why      string
		starts   int
	}{
		"KVM works":     {nil, computes(0), api.KVM, "", 1},
		"KVM hangs":     {nil, (*guest).hang, api.Emulation, "did not boot under KVM: it had not started after 15s", 2},
		"KVM panics":    {nil, panics, api.Emulation, "it stopped: Kernel panic - bad CPU", 2},
		"KVM is closed": {errors.New("there is no KVM"), computes(0), api.Emulation, "there is no KVM", 1},
	} {
		onRig(t, func(t *testing.T, r *rig) {
			r.scripts.Store("probe", script(func(g *guest) {
				if g.Spec.Accelerator == api.KVM {
					c.underKVM(g)
				} else {
					computes(0)(g)
				}
			}))
			got, err := tryAccelerators(t.Context(), r.driver, c.closed)
			if err != nil || got.Accelerator != c.want || !strings.Contains(got.WhyNotKVM, c.why) || !near(got.Boot, bootCPU) {
				t.Errorf("%s: %+v, %v", name, got, err)
			}
			if starts := r.driver.State("probe").Starts; starts != c.starts {
				t.Errorf("%s: %d guests were tried", name, starts)
			}
			r.awaitNoGuests()
		})
	}
}

func TestAProbeIsRememberedUntilTheReasonForEmulatingChanges(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.scripts.Store("probe", benchmarksAt(2000))
		cache := t.TempDir()
		for _, step := range []struct {
			why    string
			starts int
		}{{"there is no KVM", 1}, {"there is no KVM", 1}, {"KVM is for root alone", 2}} {
			got, err := probe(t.Context(), r.driver, cache, "6.1.0", errors.New(step.why))
			if starts := r.driver.State("probe").Starts; err != nil || got.WhyNotKVM != step.why || starts != step.starts {
				t.Errorf("%s: %+v after %d guests, %v", step.why, got, starts, err)
			}
			r.awaitNoGuests()
		}
	})
}

// benchmarksAt plays a guest that does so many rounds in a CPU-second. It misses its first order.
func benchmarksAt(speed float64) script {
	return func(g *guest) {
		var orders, done int64
		g.onOrder = func(o protocol.Order) {
			orders++
			if orders > 1 && o.Rounds > done {
				g.Compute(api.CPUTime(float64(o.Rounds-done) / speed))
				done = o.Rounds
				g.announce(func(s *protocol.Status) { s.Rounds = o.Rounds })
			}
		}
		computes(0)(g)
	}
}

func TestTheProbeMeasuresSlowAndFastGuestsInAboutACPUSecond(t *testing.T) {
	for _, speed := range []float64{150, 2000, 9000, 100_000} {
		onRig(t, func(t *testing.T, r *rig) {
			var rounds int64
			r.scripts.Store("probe", script(func(g *guest) {
				benchmarksAt(speed)(g)
				g.locked(func() { rounds = g.status.Rounds })
			}))
			got, err := tryAccelerators(t.Context(), r.driver, nil)
			if err != nil || math.Abs(got.Benchmark/speed-1) > 0.01 || !near(got.Boot, bootCPU) {
				t.Errorf("at %g rounds a CPU-second: %+v, %v", speed, got, err)
			}
			r.awaitNoGuests()
			if cost := float64(rounds) / speed; cost < 0.5 || cost > 1.25 {
				t.Errorf("at %g rounds a CPU-second, it took %.2f CPU-seconds", speed, cost)
			}
		})
	}
}

func TestARememberedProbeWithNoBenchmarkIsMadeAgain(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		cache := t.TempDir()
		for i, step := range []struct {
			guest  script
			want   float64
			starts int
		}{{computes(0), 0, 1}, {benchmarksAt(2000), 2000, 2}, {benchmarksAt(500), 2000, 2}} {
			r.scripts.Store("probe", step.guest)
			got, err := probe(t.Context(), r.driver, cache, "6.1.0", nil)
			if starts := r.driver.State("probe").Starts; err != nil || math.Abs(got.Benchmark-step.want) > 20 || starts != step.starts {
				t.Errorf("step %d: %+v after %d guests, %v", i, got, starts, err)
			}
			r.awaitNoGuests()
		}
	})
}

func TestTheProbeFailsWhenNoGuestBoots(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.scripts.Store("probe", script((*guest).hang))
		if got, err := tryAccelerators(t.Context(), r.driver, nil); err == nil || !strings.Contains(err.Error(), "booting a trial guest") {
			t.Errorf("got %+v, %v", got, err)
		}
		r.awaitNoGuests()
	})
}
