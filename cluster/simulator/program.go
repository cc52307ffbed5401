package simulator

import (
	"math"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Program is how a job's program behaves.
type Program struct {
	// Phases are the CPU time of equal stretches of progress.
	Phases []api.CPUTime
	// Threads is how many vCPUs it can keep busy; all of them if unset.
	Threads int
	// Sleep is how many seconds it waits on I/O for each CPU-second.
	Sleep float64
	// LastSleep is how long it waits after all its work.
	LastSleep time.Duration

	// Silent says that it reports no progress.
	Silent bool
	// Every is the time between its reports; as often as is heard if unset.
	Every time.Duration
	// Block, if set, is the share of its input that it reads at a time, and its
	// progress is then its read offset.
	Block float64
	// Reading is the share of each block's CPU time that goes on reading it. The
	// offset climbs meanwhile.
	Reading float64
	// Upkeep is the CPU that its guest takes to stay alive and watch it, which
	// does none of its work.
	Upkeep api.Rate
	// Reports, if set, turns its true progress into what it says, or into a
	// negative number for silence.
	Reports func(progress float64) float64
}

// Steady returns a program that takes cpu at an even pace.
func Steady(cpu api.CPUTime) Program { return Program{Phases: []api.CPUTime{cpu}} }

func (p Program) total() (total api.CPUTime) {
	for _, phase := range p.Phases {
		total += phase
	}
	return total
}

// report is what the program says after doing this much of its total.
func (p Program) report(done api.CPUTime) float64 {
	if p.Silent {
		return -1
	}
	var progress float64
	for _, phase := range p.Phases {
		progress += min(1, max(0, float64(done/phase)))
		done -= phase
	}
	progress /= float64(len(p.Phases))
	if p.Block > 0 {
		blocks, part := math.Modf(progress / p.Block)
		read := 1.0
		if part < p.Reading {
			read = part / p.Reading
		}
		progress = min(1, (blocks+read)*p.Block)
	}
	if p.Reports != nil {
		return p.Reports(progress)
	}
	return progress
}
