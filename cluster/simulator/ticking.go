package simulator

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
)

// overhead is the part of each CPU that goes to the host's kernel and daemons.
const overhead = 0.02

// ticking is the fine model of a host's CPUs. The real controller steps at every tick, with the
// noisy readings of guests that each behave as their Program says.
type ticking struct {
	scenario   *Scenario
	rng        *rand.Rand
	controller Controller
	idle       api.CPUTime
	nextTick   time.Time
}

func (t *ticking) launch(g *guest) {
	g.boot *= api.CPUTime(0.9 + 0.2*t.rng.Float64())
	g.speed *= 1 + runSpread*(t.rng.Float64()-0.5)
}

func (t *ticking) delivered() api.Rate { return t.controller.Delivered() }

// advance has nothing to do, since divide runs the guests to the end of the tick.
func (*ticking) advance(*guest, time.Time, time.Time) {}

func (t *ticking) divide(now, nextStart time.Time, running []*guest) time.Time {
	if now.Before(t.nextTick) {
		return t.nextTick
	}
	t.steer(now, nextStart, running)
	t.run(now, running)
	for _, g := range running {
		if g.stored.After(now) {
			g.curve = t.controller.Curve(g.ID, g.used())
		}
	}
	t.nextTick = now.Add(controller.Tick)
	return t.nextTick
}

func (t *ticking) steer(now, nextStart time.Time, running []*guest) {
	readings := make([]controller.Guest, len(running))
	for i, g := range running {
		readings[i] = controller.Guest{Job: g.Job, Reading: g.read(now, t.rng)}
	}
	for i, setting := range t.controller.Step(now, controller.Sample{Guests: readings, Idle: t.idle, NextStart: nextStart}) {
		g := running[i]
		g.apply(setting.Limits)
		g.forecast = setting.Forecast
		if watch := t.scenario.Watch; watch != nil {
			watch(now.Sub(epoch), g.job.number, setting)
		}
	}
}

// run plays the host's kernel for one tick. It takes finer steps when a guest
// is about to end, where a tick would be too coarse to judge the result.
func (t *ticking) run(now time.Time, running []*guest) {
	var hogs api.Rate
	for _, hog := range t.scenario.Hogs {
		if at := now.Sub(epoch); at >= hog.From && at < hog.Until {
			hogs++
		}
	}
	// Linux weighs all the guests together as one process.
	cpus := api.Rate(t.scenario.CPUs) * (1 - overhead)
	capacity := max(cpus-hogs, cpus/(hogs+1))

	steps := 1
	if slices.ContainsFunc(running, func(g *guest) bool { return g.endsSoon(now) }) {
		steps = 10
	}
	length := controller.Tick / time.Duration(steps)
	for step := range steps {
		at := now.Add(time.Duration(step) * length)
		used := share(at, capacity, running)
		t.idle += max(0, cpus-used-hogs).For(length)
		for _, g := range running {
			g.run(at, length, t.rng)
		}
	}
}

// share gives each guest CPU in proportion to its shares, up to its appetite,
// and returns the total.
func share(now time.Time, capacity api.Rate, running []*guest) (used api.Rate) {
	var weight api.Rate
	for _, g := range running {
		g.rate = g.appetite(now)
		weight += g.weight()
	}
	order := slices.Clone(running)
	slices.SortStableFunc(order, func(a, b *guest) int { return cmp.Compare(a.rate/a.weight(), b.rate/b.weight()) })
	for _, g := range order {
		g.rate = min(g.rate, (capacity-used)*g.weight()/weight)
		used += g.rate
		weight -= g.weight()
	}
	return used
}
