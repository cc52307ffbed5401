package simulator

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/admission/reliability"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
)

// planOutages deals the logged hosts out to the simulated ones. Any that are left over on
// one side never fail, and on the other are left out. restarted is told of each outage's end.
func (c *cluster) planOutages(outages []api.Outage, rng *rand.Rand, restarted func(*host)) {
	logged := map[string][]api.Outage{}
	for _, o := range outages {
		name := strings.ToLower(o.Host)
		logged[name] = append(logged[name], o)
	}
	seats := rng.Perm(max(len(logged), len(c.hosts)))
	for i, name := range slices.Sorted(maps.Keys(logged)) {
		if seats[i] >= len(c.hosts) {
			continue
		}
		h := c.hosts[seats[i]]
		restart := func() {
			h.restart()
			restarted(h)
		}
		_, last := spanOf(logged[name])
		for _, o := range logged[name] {
			c.at(o.Down.UTC(), h.fail)
			switch {
			case !o.Up.IsZero() && o.Up.Sub(c.now) <= maxSpan: // exports write "still down" as the year 9999
				c.at(o.Up.UTC(), restart)
			case o.Down.Before(last): // it came back, or it could not have failed again
				c.at(o.Down.UTC(), restart)
			}
		}
	}
}

// A leader fits its hosts' reliability every minute. Over years, these are often enough.
const judgeEvery, refitEvery = 24 * time.Hour, 30 * 24 * time.Hour

// assessor tells the scheduler how reliable its hosts are, from the outages that it has stored.
type assessor struct {
	cluster *cluster
	until   time.Time
	model   reliability.Model
	fitted  time.Time
}

// assess starts an assessor, which judges every host once a day between two times.
func (c *cluster) assess(from, until time.Time) *assessor {
	a := &assessor{cluster: c, until: until}
	c.at(from, a.judgeAll)
	return a
}

func (a *assessor) judgeAll() {
	c := a.cluster
	ids, records := scheduler.OutageRecords(c.medium.view())
	if c.now.Sub(a.fitted) >= refitEvery || a.model == (reliability.Model{}) {
		a.model, a.fitted = reliability.Fit(c.now, records), c.now
	}
	c.reliability = scheduler.Judge(c.now, a.model, ids, records)
	decide(c, c.reliability, nil)
	if c.now.Before(a.until) {
		c.at(c.now.Add(judgeEvery), a.judgeAll)
	}
}

// judgeRestarted judges a host that has just come back, once the scheduler has heard from it.
func (a *assessor) judgeRestarted(h *host) {
	if a.cluster.reliability.Hosts == nil {
		return
	}
	c := a.cluster
	c.at(c.now, func() {
		ids, records := scheduler.OutageRecords(c.medium.view())
		c.reliability.Hosts = maps.Clone(c.reliability.Hosts)
		c.reliability.Hosts[h.id] = a.model.Of(c.now, records[slices.Index(ids, h.id)])
		decide(c, c.reliability, nil)
	})
}
