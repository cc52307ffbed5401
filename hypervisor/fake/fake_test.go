package fake

import (
	"context"
	"errors"
	"io"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/hypervisor"
)

func spin(g *Guest) { g.Compute(api.MaxWork) }

func host(t *testing.T, play func(*Guest), guests map[string]hypervisor.Limits) *Hypervisor {
	h := New(t.TempDir(), 1, play)
	t.Cleanup(h.Close)
	for name, limits := range guests {
		must(t, h.Start(t.Context(), hypervisor.Spec{Name: name, CPUs: 1, Limits: limits}))
	}
	return h
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func near(a, b api.CPUTime) bool { return math.Abs(float64(a-b)) < 1e-6 }

func TestWhatAQuotaLeavesIsDividedByShares(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := host(t, spin, map[string]hypervisor.Limits{"held": {Quota: 0.2, Shares: 9000}, "heavy": {Shares: 300}, "light": {Shares: 100}})
		time.Sleep(10 * time.Second)
		for name, want := range map[string]api.CPUTime{"held": 2, "heavy": 6, "light": 2} {
			if got, err := h.Sample(name); err != nil || !near(got.CPU, want) || !near(got.Waited, 10-want) {
				t.Errorf("%s: %+v, %v; want %v of CPU", name, got, err, want)
			}
		}
	})
}

func TestARestoredGuestCarriesOnAndIsSampledFromZero(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := host(t, spin, map[string]hypervisor.Limits{"a": {}})
		time.Sleep(3 * time.Second)
		must(t, h.Save(t.Context(), "a"))
		if _, err := h.Sample("a"); !errors.Is(err, hypervisor.ErrGone) {
			t.Errorf("sampling a saved guest: %v", err)
		}
		time.Sleep(5 * time.Second)
		must(t, h.Restore(t.Context(), "a"))
		time.Sleep(time.Second)
		sample, err := h.Sample("a")
		idle, _ := h.Idle()
		if total := h.State("a").CPU; err != nil || !near(sample.CPU, 1) || !near(total, 4) || !near(idle, 5) {
			t.Errorf("sampled %v of %v, with %v idle: %v", sample.CPU, total, idle, err)
		}
	})
}

func TestAWriteThatIsCutOffGoesOnToTheNextPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := host(t, func(g *Guest) { _, _ = io.WriteString(g.Port(hypervisor.Console), "abcd") }, map[string]hypervisor.Limits{"a": {}})
		for _, want := range []string{"ab", "cd"} {
			conn, err := h.Dial(t.Context(), "a", hypervisor.Console)
			must(t, err)
			if got, err := io.ReadAll(io.LimitReader(conn, 2)); string(got) != want {
				t.Errorf("read %q, %v; want %q", got, err, want)
			}
			conn.Close()
		}
	})
}

func TestOnlyTheHungGuestsCallsWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := host(t, spin, map[string]hypervisor.Limits{"a": {}, "b": {}})
		release := h.Hang("a")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		must(t, h.Stop(ctx, "b"))
		if err := h.Stop(ctx, "a"); !errors.Is(err, context.DeadlineExceeded) || !h.State("a").Running {
			t.Errorf("stopping a hung guest: %v", err)
		}
		release()
		must(t, h.Remove(t.Context(), "a"))
		if names, err := h.List(t.Context()); len(names) != 1 || names[0] != "b" {
			t.Errorf("left with %q, %v; want only the stopped guest", names, err)
		}
	})
}
