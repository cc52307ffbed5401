package simulator

import (
	"cmp"
	"math"
	"math/rand/v2"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// The model's constants, as measured on emulated guests.
const (
	period = 100 * time.Millisecond // of a quota
	// Work per CPU-second differs this much between two runs, and wanders by
	// this deviation within one.
	runSpread, wander = 0.15, 0.04
	wanderMemory      = 2 * time.Second

	launchTime             = 250 * time.Millisecond // from a start to the guest's first CPU
	exitCost   api.CPUTime = 0.02                   // from the program's end to the guest's last word
	storeTime              = 40 * time.Millisecond  // from there into the log, and up to as much again
)

// tickState is what only the ticking model keeps of a guest.
type tickState struct {
	age    time.Duration // in memory
	limits controller.Limits
	refill api.Rate // on top of the quota, for this tick
	drift  float64  // of its speed

	waited     api.CPUTime
	done       api.CPUTime   // of the program's total
	slept      time.Duration // of its last sleep
	progressAt time.Time
}

func (g *guest) asleep() bool { return g.done >= g.program.total() && g.slept < g.program.LastSleep }

func (g *guest) phase() controller.Phase {
	switch {
	case g.cpu < g.boot:
		return controller.Booting
	case g.ended > 0:
		return controller.Finishing
	}
	return controller.Running
}

// read samples the guest as libvirt would: at some point in a quota's burst, in
// hundredths of a second.
func (g *guest) read(now time.Time, rng *rand.Rand) controller.Reading {
	burst := (g.rate * max(0, 1-g.rate)).For(period) * api.CPUTime(rng.Float64()-0.5)
	return controller.Reading{
		At: now, CPU: api.CPUTime(math.Floor(float64(g.cpu+burst)*100) / 100), Waited: g.waited, Boot: g.boot,
		Phase: g.phase(), Progress: g.progress, ProgressAt: g.progressAt,
	}
}

// apply writes limits. A write hands the guest a fresh quota, which is a gift
// if it had spent the last one.
func (g *guest) apply(l controller.Limits) {
	g.refill = 0
	if l.Quota != g.limits.Quota {
		g.refill = (l.Quota * max(0, 1-l.Quota/g.threads())).For(period).Over(controller.Tick)
	}
	g.limits = l
}

func (g *guest) weight() api.Rate { return api.Rate(max(2, g.limits.Shares)) }

func (g *guest) threads() api.Rate {
	if g.phase() != controller.Running {
		return 1
	}
	return api.Rate(min(g.CPUs, cmp.Or(g.program.Threads, g.CPUs)))
}

func (g *guest) sleep() api.Rate {
	if g.phase() != controller.Running {
		return 0
	}
	return api.Rate(g.program.Sleep)
}

// appetite is the rate that the guest would take of an empty host.
func (g *guest) appetite(now time.Time) api.Rate {
	if g.age < launchTime || !g.stored.IsZero() || g.asleep() {
		return 0
	}
	awake := g.threads()
	if quota := g.limits.QuotaAt(now); quota > 0 && g.ended == 0 {
		awake = min(awake, quota+g.refill)
	}
	return 1 / (1/awake + g.sleep())
}

func (g *guest) endsSoon(now time.Time) bool {
	lifts := g.limits.QuotaAt(now) != g.limits.QuotaAt(now.Add(controller.Tick))
	return lifts || g.program.total()-g.done < (2*g.appetite(now)).For(controller.Tick)
}

// spacing is the time between heartbeats. A first report is sent at once.
func (g *guest) spacing() time.Duration {
	if g.progress <= 0 {
		return 0
	}
	return protocol.Spacing(g.age, g.progress)
}

func (g *guest) run(now time.Time, length time.Duration, rng *rand.Rand) {
	if !g.stored.IsZero() {
		return
	}
	g.age += length
	if g.age <= launchTime {
		return
	}
	if g.asleep() {
		g.slept += length
		return
	}
	cpu := g.rate.For(length)
	g.waited += max(0, g.threads()*(1-g.rate*g.sleep())-g.rate).For(length)
	g.cpu += cpu

	switch g.phase() {
	case controller.Booting:
	case controller.Running:
		keep := math.Exp(-float64(length) / float64(wanderMemory))
		g.drift = keep*g.drift + wander*math.Sqrt(1-keep*keep)*rng.NormFloat64()
		work := max(0, min(cpu, g.cpu-g.boot)-g.program.Upkeep.For(length)) * api.CPUTime(g.speed+g.drift)
		part := rng.Float64()
		if now.Sub(g.progressAt) >= max(g.program.Every, g.spacing()-controller.Tick) {
			if said := g.program.report(g.done + work*api.CPUTime(part)); said >= 0 {
				g.progress, g.progressAt = said, now.Add(time.Duration(part*float64(length)))
			}
		}
		g.done += work
		if g.done >= g.program.total() && !g.asleep() {
			g.ended = g.cpu - min(cpu, g.done-g.program.total())
		}
	case controller.Finishing:
		if g.cpu >= g.ended+exitCost {
			g.stored = now.Add(length/2 + time.Duration(float64(storeTime)*(1+rng.Float64())))
		}
	}
}
