package admission

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

func repeating(r Request, opens, every float64) Request {
	r.NotBefore = at(opens)
	for i := range KnownRuns {
		r.Repeats = append(r.Repeats, api.Seconds(float64(i)*every).Duration())
	}
	return r
}

// heldAt adds up all that a host has given away at a time, one run at a time.
func heldAt(h Host, t time.Time) model.Resources {
	total := h.Reserved(t)
	for _, s := range h.Standing {
		for _, by := range s.Repeats {
			if then := t.Add(-by); s.Reservation.Holds(then) {
				total = total.Add(FootprintOf(s.Size)).Add(model.Resources{CPU: s.Reservation.RateAt(then)})
			}
		}
	}
	return total
}

func TestSchedulesAndJobsTogetherNeverOversellAHost(t *testing.T) {
	var booked, accepted int
	for seed := range uint64(40) {
		rng, h := rand.New(rand.NewPCG(seed, 19)), newHost(1.8, 4)
		for i := range 25 {
			window := 50 + 400*rng.Float64()
			r := request(fmt.Sprint(i), api.CPUTime(window*rng.Float64()*0.7), window*float64(1+rng.IntN(20)))
			if i%2 == 0 {
				every := []float64{500, 750, 1000, 86400}[rng.IntN(4)]
				opens := every * rng.Float64()
				r.Deadline = at(opens + window)
				r = repeating(r, opens, every)
			}
			plan, _ := fleetOf(epoch, h).Fits(epoch, r)
			switch {
			case !plan.Accepted:
			case r.standing():
				booked++
				h.Standing = append(h.Standing, Standing{Size: r.Size, Reservation: *plan.Reservation, Repeats: r.Repeats})
				h.commit(r, plan)
				h.Promises = slices.DeleteFunc(h.Promises, func(p Promise) bool { return p.Job == r.Job })
			default:
				accepted++
				h.commit(r, plan)
			}
		}
		for s := 0.5; s < 17000; s += 7 {
			if held := heldAt(h, at(s)); !held.Within(h.Capacity.Add(model.Resources{CPU: 1e-6})) {
				t.Fatalf("seed %d: at %g s it has given away %+v of %+v", seed, s, held, h.Capacity)
			}
		}
	}
	if booked < 100 || accepted < 100 {
		t.Errorf("only %d schedules and %d jobs were accepted", booked, accepted)
	}
}

func TestALooseJobMakesWayForASchedule(t *testing.T) {
	h := newHost(1, 4)
	h.mustAdmit(t, epoch, request("loose", 40_000, 86_400))
	plan, fits := fleetOf(epoch, h).Fits(epoch, repeating(request("tight", 800, 2000), 1000, 86_400))
	if moved := plan.Reservations["loose"]; !fits || moved.Between(at(1000), at(2000)) > 200 || moved.After(epoch) < 40_000 {
		t.Errorf("%+v", plan)
	}
}

func TestAHostThatHasADataSetIsPreferredAndAFetchIsCounted(t *testing.T) {
	disk := api.Blob{Digest: "sha256:1", Size: 100 * api.GiB}
	hosts := []Host{newHost(1.8, 4), newHost(1.8, 4)}
	for i := range hosts {
		hosts[i].ID, hosts[i].ImageCache, hosts[i].Costs.Staging = api.HostID(fmt.Sprint(i)), api.TiB, api.GiB
	}
	loose, tight := request("loose", 10, 1000), request("tight", 10, 50)
	loose.Data, tight.Data = []api.Blob{disk}, []api.Blob{disk}
	if Admit(epoch, hosts, tight).Accepted {
		t.Error("a job is accepted that is due before its data could be fetched")
	}
	hosts[1].Images = map[api.Digest]api.CPUTime{disk.Digest: 0}
	for _, r := range []Request{loose, tight} {
		if plan := Admit(epoch, hosts, r); plan.Host != "1" {
			t.Errorf("%+v", plan)
		}
	}
}

func TestHourlySchedulesLeaveTheirGapsToOthers(t *testing.T) {
	h := newHost(1, 4)
	for i, c := range []struct {
		opens, every float64
		fits         bool
	}{{0, 3600, true}, {1200, 3600, true}, {2400, 86_400, true}, {50_000, 86_400, false}, {2400, 3600, false}} {
		r := repeating(request(fmt.Sprint(i), 1000, c.opens+1200), c.opens, c.every)
		plan, fits := fleetOf(epoch, h).Fits(epoch, r)
		if fits != c.fits {
			t.Fatalf("%+v: %+v", c, plan)
		} else if fits {
			h.Standing = append(h.Standing, Standing{Size: r.Size, Reservation: *plan.Reservation, Repeats: r.Repeats})
		}
	}
}
