package admission

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
	"github.com/pacer-vm/pacer/internal/times"
)

// everyHost is the slow oracle for Fleet. It tries each host, and knows no bounds.
func everyHost(now time.Time, hosts []Host, r Request) (fitting []api.HostID, offer *time.Time) {
	within := span{until: now.Add(api.MaxHorizon)}
	hosts = slices.DeleteFunc(slices.Clone(hosts), func(h Host) bool { return !h.canRun(&r) })
	for _, h := range hosts {
		if fitsOn(now, h, r) {
			fitting = append(fitting, h.ID)
		}
	}
	if fitting != nil {
		return fitting, nil
	}
	for _, h := range hosts {
		if t, ok := offerOf(now, h, r, within); ok {
			offer, within.until = &t, t.Add(-time.Second)
		}
	}
	return nil, offer
}

func unplanned(h Host, r Request) Promise {
	return Promise{Request: r, Reservation: model.Reservation{Total: h.total(&r)}}
}

func fitsOn(now time.Time, h Host, r Request) bool {
	if r.leased() {
		return h.at(now).fitLease(now, r.during(r.term(now))) != nil
	}
	return h.at(now).fit(now, new(unplanned(h, r))) != nil
}

func offerOf(now time.Time, h Host, r Request, within span) (time.Time, bool) {
	if r.leased() {
		return h.at(now).earliestStart(now, r, within)
	}
	return h.at(now).earliestDeadline(now, unplanned(h, r), within)
}

func randomRequest(rng *rand.Rand, now time.Time, id string) Request {
	r := request(id, api.CPUTime(150*rng.Float64()*rng.Float64()), 0)
	r.Size = guest(1+rng.IntN(3), api.DefaultMemory*api.Bytes(1+rng.IntN(3)))
	r.Deadline = now.Add(5*time.Second + r.Work.At(r.Size.CPU*api.Rate(0.1+0.9*rng.Float64())))
	if rng.IntN(4) == 0 {
		r.Image = Image{api.Blob{Digest: api.Digest(fmt.Sprint(rng.IntN(3))), Size: 500 * api.MiB}, api.Squashfs}
	}
	switch rng.IntN(12) {
	case 0:
		r.Staged = 300 * api.MiB
	case 1:
		r.Network = "lab"
	case 2:
		r.Finish = api.FinishAt
	case 3:
		r.Finish, r.Work = api.FinishAt, r.Work/30
	case 4, 5:
		wait := time.Duration(rng.IntN(3)) * 40 * time.Second
		r.Work, r.Deadline = 0, r.Deadline.Add(wait)
		return r.Leased(now.Add(wait), api.Rate(0.2+1.5*rng.Float64()))
	}
	return r
}

// churn offers a small, mixed fleet more than it can take, while its hosts change
// and report at odd times. It calls check before it commits each request.
func churn(seed uint64, check func(now time.Time, f *Fleet, hosts []Host, r Request)) {
	rng, now, f := rand.New(rand.NewPCG(seed, 3)), epoch, new(Fleet)
	hosts := make([]Host, 2+rng.IntN(5))
	for i := range hosts {
		h := newHost(api.Rate(1+2*rng.Float64()), []int{100, 3 + rng.IntN(5)}[min(seed%3, 1)])
		h.ID, h.ImageCache, h.Costs.Boot = api.HostID(fmt.Sprint(i)), api.TiB, api.CPUTime(3*rng.Float64())
		h.Images = map[api.Digest]api.CPUTime{api.Digest(fmt.Sprint(rng.IntN(3))): 3}
		h.Networks, h.Unreserved = []string{"lab"}[:rng.IntN(2)], make([]UnreservedGuest, rng.IntN(3))
		hosts[i] = h
		f.Set(now, h)
	}
	for n := range 50 {
		i := rng.IntN(len(hosts))
		h := *hosts[i].at(now)
		for j, p := range h.Promises {
			if p.started(now) {
				h.Promises[j].Used += api.CPUTime(4 * rng.Float64())
			}
		}
		if rng.IntN(10) == 0 {
			h.Capacity.CPU *= api.Rate(0.5 + 0.7*rng.Float64())
		}
		hosts[i] = h
		f.Set(now, h)

		now = now.Add(time.Duration(rng.ExpFloat64() * float64(2*time.Second)))
		r := randomRequest(rng, now, fmt.Sprint("job", n))
		check(now, f, hosts, r)
		if plan, ok := f.Fits(now, r); ok {
			i := slices.IndexFunc(hosts, func(h Host) bool { return h.ID == plan.Host })
			hosts[i].commit(r, plan)
			f.Set(now, hosts[i])
		}
	}
}

// erratic reports whether some host would take r with the earlier of two
// deadlines, and yet refuse a later one. Bisection then depends on where it starts.
func erratic(now time.Time, hosts []Host, r Request, a, b *time.Time) bool {
	first := *cmp.Or(a, b)
	if a != nil && b != nil {
		first = times.Earlier(*a, *b)
	}
	return slices.ContainsFunc(hosts, func(h Host) bool {
		takes := func(t time.Time) bool { _, ok := offerOf(now, h, r, span{t, t}); return ok }
		if !h.canRun(&r) || !takes(first) {
			return false
		}
		for t := first; t.Before(first.Add(time.Hour)); t = t.Add(time.Second) {
			if offer, ok := offerOf(now, h, r, span{t, t}); !ok {
				return true
			} else if offer.Before(t) {
				break
			}
		}
		return false
	})
}

func TestAFleetDecidesAsIfItTriedEveryHost(t *testing.T) {
	var accepted, offers, unequal int
	for seed := range uint64(24) {
		churn(seed, func(now time.Time, f *Fleet, hosts []Host, r Request) {
			plan := f.Admit(now, r)
			fitting, want := everyHost(now, hosts, r)
			if plan.Accepted != (fitting != nil) || plan.Accepted && !slices.Contains(fitting, plan.Host) {
				t.Fatalf("seed %d: %s fits %v, but: %+v", seed, r.Job, fitting, plan.Decision)
			}
			got := cmp.Or(plan.EarliestStart, plan.EarliestDeadline)
			switch {
			case plan.Accepted:
				accepted++
			case got == nil && want == nil:
			case got != nil && want != nil && got.Equal(*want):
				offers++
			case !r.leased() && erratic(now, hosts, r, got, want):
				unequal++
			default:
				t.Fatalf("seed %d: %s is offered %v, want %v", seed, r.Job, got, want)
			}
		})
	}
	t.Logf("%d accepted, %d equal offers, %d that depend on the order of hosts", accepted, offers, unequal)
	if accepted < 300 || offers < 300 || unequal > offers/50 {
		t.Error("want cases on both sides, and nearly all offers equal")
	}
}

func TestNoBoundRulesOutAHostThatFits(t *testing.T) {
	for seed := range uint64(24) {
		churn(seed, func(now time.Time, f *Fleet, _ []Host, r Request) {
			for _, now := range []time.Time{now, now.Add(OfferLifetime)} {
				s, left := f.search(now, r), r.Deadline.Sub(now).Seconds()+timeTolerance
				for m := range s.hosts {
					if (!s.mayFit(m) || s.roughBound(m, now) > left) && left > 0 && fitsOn(now, m.Host, r) {
						t.Fatalf("seed %d: %s fits %s in %vs, but the bounds are %v and %v",
							seed, r.Job, m.ID, left, s.roughBound(m, now), s.tightBound(m, now))
					}
				}
			}
		})
	}
}

func TestAFleetPlacesAGuestIfAnyHostHasRoom(t *testing.T) {
	for seed := range uint64(20) {
		churn(seed, func(now time.Time, f *Fleet, hosts []Host, r Request) {
			roomy := func(h Host) bool { return h.canRun(&r) && r.footprint().Within(h.at(now).vacancy(now)) }
			id, ok := f.Backfill().Place(now, &Waiter{Request: r})
			if ok != slices.ContainsFunc(hosts, func(h Host) bool { return roomy(h) && (!ok || h.ID == id) }) {
				t.Fatalf("seed %d: %s is placed on %q", seed, r.Job, id)
			}
		})
	}
}

func TestAFleetFollowsItsHosts(t *testing.T) {
	var f Fleet
	chosen := func() api.HostID { return f.Admit(at(1), request("x", 5, 60)).Host }
	a, b := newHost(2, 8), newHost(2, 8)
	a.ID, b.ID = "a", "b"
	f.Remove("a")
	f.Set(epoch, a)
	f.Set(epoch, b)
	if got := chosen(); got != "a" {
		t.Errorf("of two alike, chose %q", got)
	}
	a.mustAdmit(t, epoch, request("job", 20, 60))
	f.Set(at(1), a)
	if chosen() != "b" || f.Len() != 2 {
		t.Errorf("with a busy, chose %q of %d", chosen(), f.Len())
	}
	f.Remove("b")
	if chosen() != "a" || f.Len() != 1 {
		t.Errorf("with b gone, chose %q of %d", chosen(), f.Len())
	}
}

func TestAFullHostTakesAJobOnceAPromiseEnds(t *testing.T) {
	var f Fleet
	h := newHost(2, 2*MaxGuests)
	for i := range MaxGuests {
		r := request(fmt.Sprint(i), 0, float64(10+i))
		h.Add(epoch, Promise{Request: r, Reservation: model.Reservation{Start: epoch, End: r.Deadline, Steps: []api.Step{}}})
	}
	f.Set(epoch, h)
	for now, want := range map[float64]bool{9: false, 10: true} {
		plan := f.Admit(at(now), request("x", 5, 100))
		if _, placed := f.Backfill().Place(at(now), &Waiter{Request: request("x", 0, 0)}); plan.Accepted != want || placed != want || plan.EarliestDeadline != nil {
			t.Errorf("at %vs placed is %v, and %+v", now, placed, plan.Decision)
		}
	}
}

func TestAStartNowBeatsManyIdlerHostsThatLackMemory(t *testing.T) {
	var hosts []Host
	for i := range 20 {
		h := newHost(4, 1)
		h.mustAdmit(t, epoch, request("a", api.CPUTime(40-i), 500))
		hosts = append(hosts, h)
	}
	roomy := newHost(1, 8)
	roomy.ID = "roomy"
	if got := Admit(at(1), append(hosts, roomy), request("b", 5, 500)).Host; got != "roomy" {
		t.Errorf("chose %s", got)
	}
}
