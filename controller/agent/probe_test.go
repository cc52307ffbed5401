package agent

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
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
		r.scripts.Store("probe", computes(0))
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

func TestTheProbeFailsWhenNoGuestBoots(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.scripts.Store("probe", script((*guest).hang))
		if got, err := tryAccelerators(t.Context(), r.driver, nil); err == nil || !strings.Contains(err.Error(), "booting a trial guest") {
			t.Errorf("got %+v, %v", got, err)
		}
		r.awaitNoGuests()
	})
}
