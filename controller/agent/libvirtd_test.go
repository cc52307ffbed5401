package agent

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller/agent/attempt"
	"github.com/pacer-vm/pacer/controller/agent/host"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/hypervisor/fake"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// withoutLibvirtd runs a test for each way in which libvirtd can go away.
func withoutLibvirtd(t *testing.T, test func(t *testing.T, r *rig, goAway func() (comeBack func()))) {
	t.Run("hung", func(t *testing.T) {
		onRig(t, func(t *testing.T, r *rig) { test(t, r, r.driver.HangAll) })
	})
	t.Run("down", func(t *testing.T) {
		onRig(t, func(t *testing.T, r *rig) {
			test(t, r, func() func() {
				r.driver.SetDown(true)
				return func() { r.driver.SetDown(false) }
			})
		})
	})
}

func (r *rig) awaitFault(want string) {
	r.t.Helper()
	began := time.Now()
	r.await("the fault "+want, func() (ok bool) {
		r.locked(func() { ok = r.report.Fault == want })
		return ok
	})
	if took := time.Since(began); took > 5*time.Second {
		r.t.Errorf("it took %v to report the fault %q", took, want)
	}
}

func TestAHostIsFaultyWhileLibvirtdIsAway(t *testing.T) {
	withoutLibvirtd(t, func(_ *testing.T, r *rig, goAway func() func()) {
		r.run()
		time.Sleep(10 * time.Second)
		comeBack := goAway()
		r.awaitFault("libvirtd is not answering")
		comeBack()
		r.awaitFault("")
	})
}

func TestAResultIsHandedInWhileLibvirtdIsAway(t *testing.T) {
	withoutLibvirtd(t, func(t *testing.T, r *rig, goAway func() func()) {
		job := r.bestEffort("job", func(g *guest) {
			g.boot()
			g.work(100)
			g.print(protocol.Stdout, "done")
			g.exit(protocol.Exit{}, file("answer", "42"))
		})
		job.Spec.Outputs = []string{"answer"}
		began := time.Now()
		leave := r.run(job)
		r.awaitStart(job)
		comeBack := goAway()
		time.Sleep(30 * time.Second)
		leave()
		r.startAgent()

		got := r.awaitSuccess(job)
		r.wantElapsed(began, 101*time.Second)
		r.wantStored(got, file("answer", "42"))
		if !near(got.CPUTime, 100) {
			t.Errorf("it used %v", got.CPUTime)
		}
		time.Sleep(2 * host.LongestCall)
		comeBack()
		r.awaitNoGuests()
	})
}

func TestAnAttemptThatHasNotStartedWaitsForLibvirtdAndCanBeMoved(t *testing.T) {
	withoutLibvirtd(t, func(_ *testing.T, r *rig, goAway func() func()) {
		job := r.bestEffort("job", computes(1))
		r.run()
		time.Sleep(time.Second)
		comeBack := goAway()
		r.assign(job)
		time.Sleep(2 * host.LongestCall)
		r.awaitWithdrawal(job)
		r.assign(job)
		comeBack()
		r.awaitSuccess(job)
	})
}

func TestAnAgentCanLeaveWhileLibvirtdIsAway(t *testing.T) {
	withoutLibvirtd(t, func(_ *testing.T, r *rig, goAway func() func()) {
		job := r.bestEffort("job", computes(5))
		leave := r.run(job)
		r.awaitStart(job)
		goAway()
		r.awaitSuccess(job)
		asked := time.Now()
		leave()
		r.wantElapsed(asked, 5*time.Second)
	})
}

// hooked is a hypervisor that lets a test act just before and after some calls.
type hooked struct {
	*fake.Hypervisor
	hook func(point string)
}

func (r *rig) onCalls(hook func(point string)) { r.libvirt = hooked{r.driver, hook} }

func (h hooked) around(name string, call func() error) error {
	h.hook("before " + name)
	defer h.hook("after " + name)
	return call()
}

func (h hooked) Start(ctx context.Context, spec hypervisor.Spec) error {
	return h.around("start", func() error { return h.Hypervisor.Start(ctx, spec) })
}

func (h hooked) Sample(name string) (hypervisor.Sample, error) {
	h.hook("before sample")
	return h.Hypervisor.Sample(name)
}

func TestAStartOutlastsALibvirtdThatGoesAwayAtThatMoment(t *testing.T) {
	withoutLibvirtd(t, func(t *testing.T, r *rig, goAway func() func()) {
		var once sync.Once
		r.onCalls(func(point string) {
			if point == "before start" {
				once.Do(func() { time.AfterFunc(host.LongestCall+time.Minute, goAway()) })
			}
		})
		job := r.bestEffort("job", computes(1))
		r.run(job)
		time.Sleep(host.LongestCall)
		r.awaitSuccess(job)
		if starts := r.guest(job).Starts; starts != 1 {
			t.Errorf("it started %d times", starts)
		}
	})
}

func TestTimeInWhichTheAgentCouldNotListenIsNotTheGuestsSilence(t *testing.T) {
	onRig(t, func(_ *testing.T, r *rig) {
		var stall atomic.Bool
		r.onCalls(func(string) {
			if stall.Swap(false) {
				time.Sleep(2 * attempt.SilenceLimit)
			}
		})
		job := r.bestEffort("job", computes(api.CPUTime(3*attempt.SilenceLimit.Seconds())))
		r.run(job)
		r.awaitStart(job)
		stall.Store(true)
		r.awaitSuccess(job)
	})
}
