package render

import (
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
)

func TestTheStatusLineSaysWhereAJobStands(t *testing.T) {
	now := time.Date(2030, 1, 31, 5, 0, 0, 0, time.Local)
	in := func(d time.Duration) *time.Time { return new(now.Add(d).UTC()) }
	for want, job := range map[string]api.Job{
		"queued": {State: api.Queued},
		"queued until 05:10:00  deadline 06:00:00": {State: api.Queued, Deadline: in(time.Hour), Reservation: &api.Reservation{Start: *in(10 * time.Minute)}},
		"queued, at risk  deadline 06:00:00":       {State: api.Queued, Deadline: in(time.Hour), AtRisk: true},
		"starting  deadline 2030-02-01 05:00":      {State: api.Starting, Deadline: in(24 * time.Hour)},
		"suspended":                                {State: api.Running, Suspended: true},
		"░░░░░░░░░░░░░░░░   0%  0.00 CPUs  finish -": {State: api.Running},
		"████████████████ 100%  0.00 CPUs  finish -": {State: api.Running, Usage: api.Usage{Progress: 1}},
		"███████████████░  99%  0.50 CPUs  finish 05:30:00  deadline 06:00:00": {
			State: api.Running, Usage: api.Usage{Progress: 0.999}, Rate: 0.5, ExpectedFinish: in(30 * time.Minute), Deadline: in(time.Hour),
		},
	} {
		if got := StatusLine(job, now); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
