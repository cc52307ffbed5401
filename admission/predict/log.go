package predict

import (
	"time"

	"github.com/pacer-vm/pacer/api"
)

// WallTime returns a logged job as a run of so much wall time.
func WallTime(r api.Run) Run {
	job := Job{Tenant: r.Tenant, Kind: r.Kind, Queue: r.Queue, CPUs: r.CPUs, Request: r.Requested, At: r.SubmittedAt}
	return Run{Unfinished{job, r.EndedAt.Add(-time.Duration(r.Wall * float64(time.Second)))}, r.EndedAt, r.Wall}
}

// WallTimes is WallTime of each job in a log.
func WallTimes(log []api.Run) []Run {
	runs := make([]Run, len(log))
	for i, r := range log {
		runs[i] = WallTime(r)
	}
	return runs
}

// Unasked returns j as it would be had its tenant asked for no time. The queue goes too, since it implies a limit.
func (j Job) Unasked() Job {
	j.Request, j.Queue = 0, ""
	return j
}
