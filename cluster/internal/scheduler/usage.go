package scheduler

import (
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
)

// charge adds a job or a lease that has just ended to its tenant's usage.
func (s *step) charge(sub model.Submission, outcome api.State, usage state.Day) {
	usage.Date, usage.Tenant, usage.Jobs = s.now.Format(time.DateOnly), sub.Tenant, 1
	if outcome == api.Failed || outcome == api.Lost {
		usage.Failed = 1
	}
	for _, a := range s.AttemptsOf(sub.ID) {
		if !a.StartedAt.IsZero() && a.End != nil {
			usage.MemoryGiBHours += float64(a.Size.Memory) / float64(api.GiB) * max(0, a.End.At.Sub(a.StartedAt)).Hours()
		}
	}
	usage.Add(s.Days.Get(usage.Key()))
	usage.Stored = max(usage.Stored, s.Used(sub.Tenant).Storage)
	s.apply(usage)
}

// chargeStorage records what some tenants have stored, where that is the most so far today.
func (s *step) chargeStorage(tenants ...string) {
	for _, tenant := range tenants {
		day := state.Day{Date: s.now.Format(time.DateOnly), Tenant: tenant}
		day.Add(s.Days.Get(day.Key()))
		if stored := s.Used(tenant).Storage; stored > day.Stored {
			day.Stored = stored
			s.apply(day)
		}
	}
}
