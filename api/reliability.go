package api

import (
	"fmt"
	"math"
)

// Reliability is what a host's failures, and the fleet's, say of it.
type Reliability struct {
	Failures int     `json:"failures" doc:"Those of its outages that the estimate rests on."`
	Day      float64 `json:"survives_day" doc:"The chance that it does not fail in the next 24 hours. It is 1 until some host has failed."`
	Offender bool    `json:"repeat_offender" doc:"It fails far more often than the fleet."`
}

// Need is how much a job needs a reliable host.
type Need string

// The needs.
const (
	NeedLow      Need = "low"      // it is small, and has time to run again
	NeedHigh     Need = "high"     // a failure would waste much work
	NeedCritical Need = "critical" // a failure would break its promise
)

// Placement says why a job has its host.
type Placement struct {
	Need        Need    `json:"need" enum:"low,high,critical"`
	Rank        int     `json:"rank" doc:"The host's, from 1 for the most reliable. It is 0 until some host has failed."`
	Hosts       int     `json:"hosts"`
	Undisturbed float64 `json:"undisturbed" doc:"The chance that no host fails under the job."`
}

// With returns the placement of a job that has p's task beside others, which may be nil. It has the
// worst of their ranks, and their chances multiplied, as if no two shared a host.
func (p Placement) With(others *Placement) *Placement {
	if others != nil {
		p.Undisturbed *= others.Undisturbed
		if others.Rank > p.Rank {
			p.Rank, p.Need = others.Rank, others.Need
		}
	}
	return &p
}

func (p Placement) String() string {
	if p.Rank == 0 {
		return "no host has a failure on record, so it goes to the least busy"
	}
	why := map[Need]string{
		NeedLow:      "it is small and has time to run again, so it leaves the best hosts to others",
		NeedHigh:     "a failure would waste much of its work, so it gets the best host that has room and that needier jobs leave",
		NeedCritical: "it could not run again in time, so it is among the first in line for a reliable host",
	}[p.Need]
	return fmt.Sprintf("%s chance of finishing undisturbed, on number %d of %d by reliability; %s", FormatChance(p.Undisturbed), p.Rank, p.Hosts, why)
}

// FormatChance rounds down, so that nothing reads as certain that is not.
func FormatChance(chance float64) string { return fmt.Sprintf("%.2f%%", math.Floor(chance*1e4)/100) }
