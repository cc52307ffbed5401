package api

import (
	"time"
)

// Reservation is a job's right to memory and CPU on one host. CPU that the job
// leaves unused goes to others and is not banked.
type Reservation struct {
	// The guest's memory is held from Start until End.
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Total is the CPU time reserved: the job's work and its guest's boot. A
	// guest that has used this much has no right to more, whatever Steps say.
	Total CPUTime `json:"cpu_seconds"`
	// Steps are in order and do not overlap.
	Steps []Step `json:"steps"`
}

// Step is a stretch of time with one reserved rate.
type Step struct {
	From  time.Time `json:"from"`
	Until time.Time `json:"until"`
	Rate  Rate      `json:"cpus"`
}
