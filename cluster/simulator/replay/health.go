package replay

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/admission"
	"github.com/pacer-vm/pacer/admission/reliability"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// A leader assesses its hosts every minute. Over years of replay, these are often enough.
const assessEvery, refitEvery = 24 * time.Hour, 30 * 24 * time.Hour

// health is the outages that are to come, and what has been learnt from those that have.
type health struct {
	changes          []change
	model            reliability.Model
	assessed, fitted time.Time
}

type change struct {
	at   time.Time
	host *host
	down int // +1 or -1
}

// newHealth deals the logged hosts out to the simulated ones. Any that are left over on
// one side never fail, and on the other are left out.
func newHealth(outages []api.Outage, hosts []*host, rng *rand.Rand) (h health) {
	if len(outages) == 0 {
		return h
	}
	began, _ := spanOf(outages)
	for _, host := range hosts {
		host.record.Since = began
	}
	logged := map[string][]api.Outage{}
	for _, o := range outages {
		logged[strings.ToLower(o.Host)] = append(logged[strings.ToLower(o.Host)], o)
	}
	seats := rng.Perm(max(len(logged), len(hosts)))
	for i, name := range slices.Sorted(maps.Keys(logged)) {
		if seats[i] >= len(hosts) {
			continue
		}
		_, last := spanOf(logged[name])
		for _, o := range logged[name] {
			if o.Up.IsZero() || o.Up.Sub(began) > maxSpan { // exports write "still down" as the year 9999
				if o.Up = never; o.Down.Before(last) { // it came back, or it could not have failed again
					o.Up = o.Down
				}
			}
			h.changes = append(h.changes, change{o.Down.UTC(), hosts[seats[i]], +1}, change{o.Up.UTC(), hosts[seats[i]], -1})
		}
	}
	slices.SortStableFunc(h.changes, func(a, b change) int { return a.at.Compare(b.at) })
	return h
}

// next returns when a host goes down or comes up, or they are all to be assessed.
func (h *health) next(now time.Time) time.Time {
	switch due := h.assessed.Add(assessEvery); {
	case len(h.changes) == 0 || h.changes[0].at.Equal(never):
		return never
	case due.Before(h.changes[0].at) && h.changes[0].at.After(now):
		return due
	}
	return h.changes[0].at
}

func (sim *simulation) changeHealth() {
	c := sim.health.changes[0]
	if c.at.After(sim.now) {
		sim.assess()
		return
	}
	sim.health.changes = sim.health.changes[1:]
	h := c.host
	switch h.down += c.down; {
	case h.down == 0:
		h.record.Outages[len(h.record.Outages)-1].Up = c.at
		h.view.Reliability = sim.health.model.Of(sim.now, h.record)
	case h.down == 1 && c.down > 0:
		h.record.Outages = append(h.record.Outages, reliability.Outage{Down: c.at})
		sim.fail(h)
	}
	sim.settle(h)
	sim.stirred = true
}

// fail loses a host's guests, and all that they have done.
func (sim *simulation) fail(h *host) {
	sim.advance(h)
	for _, t := range h.tasks {
		if !t.held {
			sim.ledger.lost(sim.now, t.Used)
		}
		if t.job.graph != nil {
			t.silenced = sim.now
			continue
		}
		t.Used, t.rate, t.Reservation, t.attempt = 0, 0, model.Reservation{}, t.attempt+1
		switch t.LastTry = t.attempt >= api.DefaultRetries; {
		case t.attempt > api.DefaultRetries:
			sim.ended(t, true)
		case t.Deadline.IsZero():
			sim.enqueue(t)
		default:
			t.waiting, sim.retries = new(admission.NewWaiter(t.Request, t.job.submitted)), append(sim.retries, t)
		}
	}
	h.tasks = nil
}

func (sim *simulation) assess() {
	if sim.health.assessed = sim.now; !sim.has(Reliability) || sim.Unwarned {
		return
	}
	if sim.now.Sub(sim.health.fitted) >= refitEvery || sim.health.model == (reliability.Model{}) {
		records := make([]reliability.Record, len(sim.hosts))
		for i, h := range sim.hosts {
			records[i] = h.record
		}
		sim.health.model, sim.health.fitted = reliability.Fit(sim.now, records), sim.now
	}
	for _, h := range sim.hosts {
		h.view.Reliability = sim.health.model.Of(sim.now, h.record)
		sim.advance(h)
		sim.publish(h)
	}
}
