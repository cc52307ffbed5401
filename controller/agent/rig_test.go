package agent

import (
	"context"
	"log/slog"
	"math"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller/agent/attempt"
	"github.com/pacer-vm/pacer/controller/agent/host"
	"github.com/pacer-vm/pacer/controller/agent/storage"
	"github.com/pacer-vm/pacer/hypervisor/fake"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// rig is a host and its cluster, on virtual time.
type rig struct {
	*cluster
	t       *testing.T
	config  Config
	offer   api.Machine
	probed  api.CPUTime // what the trial guest's boot cost
	driver  *fake.Hypervisor
	servers servers     // the cluster, unless a test puts something in front of it
	libvirt host.Driver // likewise the fake hypervisor
	scripts sync.Map    // by guest
}

func onRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) { test(t, newRig(t)) })
}

func newRig(t *testing.T) *rig {
	r := &rig{
		cluster: newCluster(), t: t, probed: bootCPU,
		config: Config{Dir: t.TempDir(), Log: slog.New(slog.NewTextHandler(t.Output(), nil))},
		offer:  api.Machine{Name: "host", Accelerator: api.Emulation, CPUs: 2, Capacity: 1.8, Memory: 4 * api.GiB, ImageCache: api.MiB},
	}
	r.servers = r.cluster
	r.driver = fake.New(t.TempDir(), r.offer.CPUs, func(g *fake.Guest) {
		s, _ := r.scripts.Load(g.Spec.Name)
		perform(t, g, s.(script))
	})
	r.libvirt = r.driver
	t.Cleanup(r.driver.Close)
	r.offer.Platforms, _ = r.driver.Platforms(t.Context(), r.offer.Accelerator)
	return r
}

func (r *rig) newAgent() *agent {
	images, err := storage.OpenImageCache(filepath.Join(r.config.Dir, "images"), r.offer.ImageCache)
	if err != nil {
		r.t.Fatal(err)
	}
	clock := host.LoadClock(r.t.TempDir())
	now := time.Now()
	clock.Sync(now, now, now)
	env := attempt.Env{Libvirtd: &host.Libvirtd{Driver: r.libvirt}, Costs: host.NewCosts(r.probed), Images: images, Clock: clock}
	return newAgent(r.config, r.offer, r.servers, env)
}

// startAgent runs an agent until leave is called or the test ends.
func (r *rig) startAgent() (leave func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	a, ended := r.newAgent(), make(chan error)
	go func() { ended <- a.run(ctx) }()
	leave = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			r.t.Errorf("the agent failed: %v", err)
		}
	})
	r.t.Cleanup(leave)
	return leave
}

// run assigns the attempts and starts an agent.
func (r *rig) run(list ...agentapi.Assignment) (leave func()) {
	r.assign(list...)
	return r.startAgent()
}

func (r *rig) roomForOneGuest() { r.offer.Memory = admission.Footprint(api.DefaultMemory) }

func (r *rig) bestEffort(id api.JobID, s script) agentapi.Assignment {
	a := agentapi.Assignment{
		AttemptID: agentapi.AttemptID{Job: id, Number: 1},
		Spec:      api.JobSpec{Command: []string{"work"}}.WithDefaults(),
	}
	r.scripts.Store(a.String(), s)
	return a
}

// reserved returns an attempt whose work is reserved evenly between two times
// from now.
func (r *rig) reserved(id api.JobID, work api.CPUTime, start, deadline time.Duration, s script) agentapi.Assignment {
	a, now := r.bestEffort(id, s), time.Now().UTC()
	a.Spec.Deadline, a.Spec.Work = now.Add(deadline), work
	step := api.Step{From: now.Add(start), Until: a.Spec.Deadline.Add(-time.Second)}
	step.Rate = (work + bootCPU).Over(step.Until.Sub(step.From))
	a.Reservation = api.Reservation{Start: step.From, End: a.Spec.Deadline, Total: work + bootCPU, Steps: []api.Step{step}}
	return a
}

// paced returns an attempt that is to finish at its deadline.
func (r *rig) paced(id api.JobID, work api.CPUTime, deadline time.Duration) agentapi.Assignment {
	a := r.reserved(id, 1.2*work, 0, deadline, computes(work))
	a.Spec.Finish = api.FinishAt
	return a
}

func (r *rig) guest(a agentapi.Assignment) fake.State { return r.driver.State(a.String()) }

func (r *rig) await(what string, happened func() bool) {
	r.t.Helper()
	const patience = 5 * time.Minute
	began := time.Now()
	for synctest.Wait(); !happened(); synctest.Wait() {
		if time.Since(began) > patience {
			r.t.Fatalf("waited %v for %s", patience, what)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (r *rig) awaitStart(a agentapi.Assignment) {
	r.t.Helper()
	r.await("the start of "+a.String(), func() bool { return !r.status(a).StartedAt.IsZero() })
}

func (r *rig) awaitQuota(a agentapi.Assignment) {
	r.t.Helper()
	r.await("a quota on "+a.String(), func() bool { return r.guest(a).Limits.Quota > 0 })
}

func (r *rig) awaitNoGuests() {
	r.t.Helper()
	r.await("the removal of every guest", func() bool {
		names, err := r.driver.List(r.t.Context())
		return err == nil && len(names) == 0
	})
}

// awaitEnd returns an attempt's result, which must have this ending and a reason
// that says as much.
func (r *rig) awaitEnd(a agentapi.Assignment, ending agentapi.Ending, reason string) (result agentapi.Result) {
	r.t.Helper()
	r.await("the result of "+a.String(), func() (ok bool) {
		result, ok = r.result(a)
		return ok
	})
	if result.Ending != ending || !strings.Contains(result.Reason, reason) || reason == "" && result.Reason != "" {
		r.t.Fatalf("%s %s because %q; want %s because %q", a, result.Ending, result.Reason, ending, reason)
	}
	return result
}

func (r *rig) awaitSuccess(a agentapi.Assignment) agentapi.Result {
	r.t.Helper()
	return r.awaitEnd(a, agentapi.Exited, "")
}

func (r *rig) wantJustInTime(a agentapi.Assignment) {
	r.t.Helper()
	if early := time.Until(a.Spec.Deadline); early < 0 || early > 2*time.Second {
		r.t.Errorf("%s ended %v before its deadline", a, early)
	}
}

func (r *rig) wantElapsed(since time.Time, want time.Duration) {
	r.t.Helper()
	if got := time.Since(since); got < want || got > want+time.Second {
		r.t.Errorf("it took %v, want %v", got, want)
	}
}

func near(got, want api.CPUTime) bool { return math.Abs(float64(got-want)) < 0.05 }
