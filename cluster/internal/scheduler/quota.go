package scheduler

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/pacer-vm/pacer/admission/stages"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// overLimits says why a tenant may not have one more job or lease with these attempts, if it may not.
func (s *step) overLimits(name string, attempts []*model.Attempt) string {
	quota, used := s.Tenants.Get(name).Quota, s.Used(name)
	largest := slices.MaxFunc(attempts, func(a, b *model.Attempt) int { return cmp.Compare(a.Size.Memory, b.Size.Memory) }).Size.Memory
	switch {
	case attempts[0].BestEffort() && s.Queue()+len(attempts) > api.MaxQueued:
		return fmt.Sprintf("the queue has its limit of %d best-effort jobs", api.MaxQueued)
	case quota.Memory > 0 && largest > quota.Memory:
		return fmt.Sprintf("one guest of %s would pass tenant %s's quota of %s", largest, name, quota.Memory)
	case quota.Queued > 0 && used.Queued >= quota.Queued:
		return fmt.Sprintf("tenant %s has its quota of %s", name, english.Plural(quota.Queued, "queued job", ""))
	}
	return s.overQuota(name, used, shareOf(attempts))
}

func shareOf(attempts []*model.Attempt) (total api.Share) {
	for _, a := range attempts {
		total.Work += a.Share().Work
		total.Memory += a.Share().Memory
	}
	return total
}

// overQuota says why a tenant may not reserve so much more, if it may not.
func (s *step) overQuota(name string, used, more api.Share) string {
	quota := s.Tenants.Get(name).Quota
	switch {
	case quota.Work > 0 && more.Work > 0 && used.Work+more.Work > quota.Work:
		return fmt.Sprintf("tenant %s has %s of work reserved, and %s more would pass its quota of %s", name, used.Work, more.Work, quota.Work)
	case quota.Memory > 0 && more.Memory > 0 && used.Memory+more.Memory > quota.Memory:
		return fmt.Sprintf("tenant %s has %s of memory reserved, and %s more would pass its quota of %s", name, used.Memory, more.Memory, quota.Memory)
	}
	return ""
}

// quotaLeft returns how much more a tenant may hold.
func (s *step) quotaLeft(name string) stages.Quota {
	quota, used := s.Tenants.Get(name).Quota, s.Used(name)
	return stages.Quota{
		Work:   cmp.Or(quota.Work, math.MaxFloat64) - used.Work,
		Memory: cmp.Or(quota.Memory, math.MaxInt64) - used.Memory,
	}
}

// borrowed is what an attempt that has done some work counts for beyond its demand. It rises by
// quarters of that, since each change is a write to the log.
func borrowed(a *model.Attempt, done api.CPUTime) api.CPUTime {
	const parts = 4
	if a.BestEffort() || done <= a.Work || a.Work == 0 {
		return 0
	}
	return a.Work * api.CPUTime(min(1, math.Ceil(parts*float64(done/a.Work-1))/parts))
}

// limitBorrowing stops an attempt's borrowing once its tenant is past its quota.
func (s *step) limitBorrowing(a *model.Attempt) {
	if a.Borrowed > 0 && !a.OverQuota && s.quotaLeft(a.Tenant).Work < 0 {
		limited := *a
		limited.OverQuota = true
		s.put(&limited)
	}
}
