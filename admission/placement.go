package admission

import (
	"cmp"
	"iter"
	"math"
	"math/bits"
	"slices"
	"sort"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/times"
)

const (
	// tolerableLoss is the expected loss to failures that is not worth a better host.
	tolerableLoss api.CPUTime = 1
	// latePenalty is how many times more a loss costs if it makes the job late.
	latePenalty = 4
	// preferredHosts is how many hosts are tried for their reliability, before the rest are tried by load.
	preferredHosts = 3
)

// expected is the work that r will probably take.
func (r *Request) expected() api.CPUTime {
	const unknown = 3600 // seconds on each vCPU
	return cmp.Or(r.Typical, r.Work, unknown*api.CPUTime(r.Size.CPU))
}

// length is how long r is likely to be on a host, if it starts then.
func (r *Request) length(start time.Time) time.Duration {
	if r.Finish == api.FinishAt {
		return max(time.Second, r.Deadline.Sub(start))
	}
	return r.expected().At(r.Size.CPU) + r.Wait
}

// critical reports whether a failure near r's end would leave no way to keep its promise.
func (r *Request) critical(start time.Time) bool {
	return r.LastTry || !r.Deadline.IsZero() && r.Deadline.Sub(start)-r.length(start) < r.Work.At(r.topSpeed())+r.Wait
}

// stake is what a failure of r's host could cost: its own work, or if it cannot be run
// again in time, its whole job's.
func (r *Request) stake(start time.Time) api.CPUTime {
	if r.critical(start) {
		return r.expected() * latePenalty * api.CPUTime(1+r.Siblings)
	}
	return r.expected()
}

// cpuUse is how many CPUs r keeps busy if it can.
func (r *Request) cpuUse(start time.Time) api.Rate {
	return min(r.Size.CPU, r.expected().Over(r.length(start)))
}

// tier ranks r's need of a reliable host, in powers of two: its stake for each CPU that it
// takes up there.
func (r *Request) tier(start time.Time) int {
	return min(tiers-1, bits.Len64(uint64(float64(r.stake(start))/float64(r.cpuUse(start)))))
}

const tiers = 40

// ranking is a fleet's hosts from the most reliable to the least, and what their guests have at stake.
type ranking struct {
	hosts []*member
	cpus  api.Rate        // of all the hosts
	busy  [tiers]api.Rate // the CPUs that the guests of each tier use
}

// rank is what the ranking has recorded of a member.
type rank struct {
	failures      float64  // a day
	reservedUse   api.Rate // the CPUs used by the guests that have reservations
	unreservedUse api.Rate // and by the others
	rankedCPUs    api.Rate // its part of ranking.cpus
	uses          []tierUse
}

// tierUse is one guest's part of ranking.busy.
type tierUse struct {
	tier int
	cpus api.Rate
}

func byReliability(a, b *member) int {
	return cmp.Or(cmp.Compare(a.failures, b.failures), cmp.Compare(a.joinOrder, b.joinOrder))
}

func (k *ranking) add(now time.Time, m *member) {
	m.failures = m.Reliability.Rate(now)
	i, _ := slices.BinarySearchFunc(k.hosts, m, byReliability)
	k.hosts = slices.Insert(k.hosts, i, m)
}

func (k *ranking) remove(m *member) {
	i, _ := slices.BinarySearchFunc(k.hosts, m, byReliability)
	k.hosts = slices.Delete(k.hosts, i, i+1)
}

// addGuests records the CPUs that m's guests use.
func (k *ranking) addGuests(now time.Time, m *member) {
	m.rankedCPUs = api.Rate(m.CPUs)
	k.cpus += m.rankedCPUs
	for i := range m.Promises {
		if p := &m.Promises[i]; p.Reservation.Holds(now) {
			use := tierUse{p.tier(p.Reservation.Start), p.cpuUse(p.Reservation.Start)}
			m.uses = append(m.uses, use)
			m.reservedUse += use.cpus
			k.busy[use.tier] += use.cpus
		}
	}
	for _, g := range m.Unreserved {
		m.unreservedUse += g.Size.CPU
	}
}

func (k *ranking) removeGuests(m *member) {
	k.cpus -= m.rankedCPUs
	for _, use := range m.uses {
		k.busy[use.tier] -= use.cpus
	}
	m.rank = rank{failures: m.failures, uses: m.uses[:0]}
}

// varied reports whether there is anything to choose between the hosts.
func (k *ranking) varied() bool {
	return len(k.hosts) > 0 && k.hosts[0].failures < k.hosts[len(k.hosts)-1].failures
}

// keptForHigherTiers returns how many of the best hosts it takes to hold the guests of higher tiers than r.
func (k *ranking) keptForHigherTiers(now time.Time, r *Request) int {
	var higher api.Rate
	for _, cpus := range k.busy[r.tier(now)+1:] {
		higher += cpus
	}
	return min(len(k.hosts)-1, max(0, int(float64(len(k.hosts))*float64(higher/k.cpus))))
}

// goodEnough returns on how many of the best hosts r would expect to lose no more than tolerableLoss.
func (k *ranking) goodEnough(now time.Time, r *Request) int {
	if r.critical(now) {
		return 0
	}
	// Loss grows with the square of a job's length, so it is the most that it may take that counts.
	worst := *r
	worst.Typical = 0
	most := float64(tolerableLoss/(worst.stake(now)/2)) / (worst.length(now).Hours() / 24)
	return sort.Search(len(k.hosts), func(i int) bool { return k.hosts[i].failures > most })
}

// choose returns the host, of those that may take r, that suits its need. It may be nil.
//
// Giving every job the best host would leave none for the job that needs it. So a small job
// takes the worst that is good enough, and any other the best that those of higher tiers leave. A
// crowded host counts as less reliable, since all its guests are exposed for longer.
func (k *ranking) choose(now time.Time, r *Request, allowed func(*member) bool) (best *member) {
	first, cpuUse := k.keptForHigherTiers(now, r), r.cpuUse(now)
	crowding := func(m *member) float64 {
		wanted := m.reservedUse + cpuUse
		if r.Deadline.IsZero() {
			wanted += m.unreservedUse
		}
		return max(1, float64(wanted)/float64(m.CPUs))
	}
	for _, m := range slices.Backward(k.hosts[first:max(first, k.goodEnough(now, r))]) {
		if crowding(m) == 1 && allowed(m) {
			return m
		}
	}
	least := math.Inf(1)
	consider := func(m *member, failures float64) {
		if c := crowding(m); failures*c*c*c < least && allowed(m) {
			best, least = m, failures*c*c*c
		}
	}
	for _, m := range k.hosts[first:] {
		if m.failures >= least {
			break
		}
		consider(m, m.failures)
	}
	// The hosts that are left for others count as no better than the first that is not.
	for _, m := range slices.Backward(k.hosts[:first]) {
		if least <= k.hosts[first].failures {
			break
		}
		consider(m, k.hosts[first].failures)
	}
	return best
}

// candidates yields every host that may take r, those that suit it first, and perhaps twice.
func (f *Fleet) candidates(now time.Time, r *Request, allowed func(*member) bool) iter.Seq[*member] {
	return func(yield func(*member) bool) {
		if f.hostOrder != nil {
			for i := range f.hostOrder(len(f.order)) {
				if allowed(f.order[i]) && !yield(f.order[i]) {
					return
				}
			}
			return
		}
		for m := range f.holders(now, r) {
			if allowed(m) && !yield(m) {
				return
			}
		}
		if f.ranking.varied() {
			for tried := make([]*member, 0, preferredHosts); len(tried) < preferredHosts; {
				m := f.ranking.choose(now, r, func(m *member) bool { return !slices.Contains(tried, m) && allowed(m) })
				if m == nil || !yield(m) { // with none, every host has been looked at
					return
				}
				tried = append(tried, m)
			}
		}
		for _, m := range f.order {
			if allowed(m) && !yield(m) {
				return
			}
		}
	}
}

// holders yields the hosts that have r's data sets, unless sharing their CPUs would take it longer than fetching those.
func (f *Fleet) holders(now time.Time, r *Request) iter.Seq[*member] {
	return func(yield func(*member) bool) {
		if len(r.Data) == 0 {
			return
		}
		for _, m := range f.order {
			if slices.ContainsFunc(r.Data, func(disk api.Blob) bool { return !m.has(disk) }) {
				continue
			}
			crowding := float64(m.reservedUse+m.unreservedUse+r.cpuUse(now)) / float64(m.CPUs)
			if (crowding-1)*r.length(now).Seconds() <= m.Costs.StagingTime(r.cacheSize()).Seconds() && !yield(m) {
				return
			}
		}
	}
}

// Explain says why a host suits r, which is to start there then. It is nil for a host that is not in the fleet.
func (f *Fleet) Explain(now time.Time, r Request, host api.HostID, start time.Time) *api.Placement {
	m, known := f.members[host]
	if !known {
		return nil
	}
	start = times.Later(now, start)
	p := &api.Placement{Need: api.NeedHigh, Hosts: f.Len(), Undisturbed: m.Reliability.Survival(start, start.Add(r.length(start)))}
	if m.failures > 0 {
		p.Rank = 1 + sort.Search(f.Len(), func(i int) bool { return f.ranking.hosts[i].failures >= m.failures })
	}
	if r.critical(now) {
		p.Need = api.NeedCritical
	} else if max(1, p.Rank) <= f.ranking.goodEnough(now, &r) {
		p.Need = api.NeedLow
	}
	return p
}
