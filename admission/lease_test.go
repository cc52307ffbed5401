package admission

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
)

func lease(id string, rate api.Rate, from, until float64) Request {
	r := request(id, 0, until)
	r.Size.CPU = api.Rate(math.Ceil(float64(rate)))
	return r.Leased(at(from), rate)
}

func TestALeaseKeepsItsRateAndItsStartWhateverComesAfter(t *testing.T) {
	for seed := range uint64(20) {
		rng, h := rand.New(rand.NewPCG(seed, 0)), newHost(2, 5)
		h.mustAdmit(t, epoch, lease("lease", 0.7, 100, 300))
		for i := range 40 {
			now := at(float64(5 * i))
			r := request(fmt.Sprint(i), api.CPUTime(5+60*rng.Float64()), float64(5*i)+20+400*rng.Float64())
			h = *h.at(now)
			if Admit(now, []Host{h}, r).Accepted {
				h.mustAdmit(t, now, r)
			}
			for _, p := range h.Promises {
				if p.Job != "lease" {
					continue
				}
				for s := max(100, float64(5*i)); s < 330; s += 3.3 {
					if rate := p.Reservation.RateAt(at(s)); math.Abs(float64(rate-0.7)) > 1e-4 || !p.Reservation.Start.Equal(at(100)) || h.Reserved(at(s)).CPU > 2.001 {
						t.Fatalf("seed %d: at %v it has %v of %v, from %v", seed, s, rate, h.Reserved(at(s)).CPU, p.Reservation.Start)
					}
				}
			}
		}
	}
}

func TestALooseJobMovesAsideForALease(t *testing.T) {
	h := newHost(1, 8)
	h.mustAdmit(t, epoch, request("loose", 400, 1000))
	if moved := h.mustAdmit(t, epoch, lease("lease", 1, 100, 500)).Reservations["loose"]; moved.RateAt(at(200)) > 1e-6 || moved.After(epoch) < 401 {
		t.Errorf("the job has %+v", moved)
	}
}

func TestARefusedLeaseIsOfferedTheEarliestStart(t *testing.T) {
	for name, h := range map[string]Host{"CPU": newHost(1.5, 8), "memory": newHost(4, 1)} {
		h.mustAdmit(t, epoch, lease("first", 1, 0, 600))
		plan := Admit(epoch, []Host{h}, lease("second", 1, 60, 160))
		if plan.Accepted || plan.EarliestStart == nil || !plan.EarliestStart.Equal(at(630)) || !plan.EarliestDeadline.Equal(at(730)) {
			t.Fatalf("short of %s: %+v", name, plan.Decision)
		}
		h.mustAdmit(t, epoch.Add(OfferLifetime), lease("second", 1, 630, 730))
	}
}

func TestAHostMustHaveWhatIsAskedOfIt(t *testing.T) {
	h := newHost(1.5, 8)
	h.Networks, h.ImageCache = []string{"lab"}, api.GiB
	with := func(change func(*Request)) Request {
		r := request("job", 1, 1000)
		change(&r)
		return r
	}
	for why, r := range map[string]Request{
		`allows the network "office"`: with(func(r *Request) { r.Network = "office" }),
		"largest cache is 1.0 GiB":    with(func(r *Request) { r.Image.Size = 2 * api.GiB }),
		"the most is 1.50 CPUs":       lease("lease", 1.6, 0, 100),
		"its end is in the past":      lease("lease", 1, -100, -1),
	} {
		if plan := Admit(epoch, []Host{h}, r); plan.Accepted || !strings.Contains(plan.Reason, why) || plan.EarliestDeadline != nil {
			t.Errorf("want %q, got %+v", why, plan.Decision)
		}
	}
	h.mustAdmit(t, epoch, with(func(r *Request) { r.Network = "lab" }))
}

func TestTheFetchOfAnImageIsCountedUnlessTheHostHasIt(t *testing.T) {
	h, r := newHost(1, 8), request("job", 5, 100)
	h.ImageCache, r.Image = api.TiB, Image{api.Blob{Digest: "big", Size: 2000 * api.MiB}, api.Squashfs}
	firstCPU := func() time.Duration { return Admit(epoch, []Host{h}, r).Reservation.Steps[0].From.Sub(epoch) }
	if got := firstCPU(); got != launchTime+20*time.Second {
		t.Errorf("with 20s of fetching it has CPU after %v", got)
	}
	h.Images = map[api.Digest]api.CPUTime{"big": 0}
	if got := firstCPU(); got != launchTime {
		t.Errorf("with the image cached it has CPU after %v", got)
	}
}

func TestAnImageCannotTalkItsBootUpWithoutLimit(t *testing.T) {
	guess := BootCost(2, api.Qcow2, 0)
	if quick, slow := BootCost(2, api.Qcow2, 10), BootCost(2, api.Qcow2, 1e6); quick != 11 || slow != 2*guess {
		t.Errorf("the guess is %v, after a quick boot %v, and after a slow one %v", guess, quick, slow)
	}
}
