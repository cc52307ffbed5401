package leader

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pacer-vm/pacer/admission/reliability"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/wait"
)

// actuary knows how reliable each host is. The outages are in the state, and the model is
// not: each leader fits its own, away from the planner.
type actuary struct {
	fitting   sync.Mutex // so that no older fit replaces a newer one
	estimates atomic.Pointer[map[api.HostID]reliability.Estimate]
	refitNow  wait.Signal
}

// newcomer stands for every host that has joined since the last fit.
const newcomer api.HostID = ""

func (a *actuary) of(host api.HostID) reliability.Estimate {
	estimates := *a.estimates.Load()
	return cmp.Or(estimates[host], estimates[newcomer])
}

func (a *actuary) fit(state *state.State) {
	a.fitting.Lock()
	defer a.fitting.Unlock()
	at, records := now(), recordsIn(state.View())
	var fleet []reliability.Record
	for _, id := range slices.Sorted(maps.Keys(records)) {
		fleet = append(fleet, records[id])
	}
	model, estimates := reliability.Fit(at, fleet), make(map[api.HostID]reliability.Estimate, len(records))
	for id, record := range records {
		estimates[id] = model.Of(at, record)
	}
	estimates[newcomer] = model.Of(at, reliability.Record{Since: at})
	a.estimates.Store(&estimates)
}

// recordsIn gives each host the outages that name it, by its ID or its name.
//
// An imported log leaves out the hosts that never failed. So it vouches, from its start, for
// those that had joined when it was imported as well as for those that it names.
func recordsIn(view state.View) map[api.HostID]reliability.Record {
	named := map[string][]reliability.Outage{}
	var logBegan, imported time.Time
	for o := range view.Outages() {
		if o.ImportedAt.After(imported) {
			imported = o.ImportedAt
		}
		if logBegan.IsZero() && !o.ImportedAt.IsZero() {
			logBegan = o.Down
		}
		named[o.Host] = append(named[o.Host], reliability.Outage{Down: o.Down, Up: o.Up})
	}
	records, founding := map[api.HostID]reliability.Record{}, founded(view)
	for host := range view.Hosts() {
		if host.Removed {
			continue
		}
		logged := named[strings.ToLower(host.Machine.Name)]
		r := reliability.Record{Since: host.JoinedAt, Outages: slices.Concat(named[string(host.ID)], logged)}
		slices.SortStableFunc(r.Outages, func(a, b reliability.Outage) int { return a.Down.Compare(b.Down) })
		if r.Since.IsZero() {
			r.Since = founding
		}
		vouched := r.Since.Before(imported) || len(r.Outages) > 0 && r.Outages[0].Down.Before(r.Since)
		if vouched && !logBegan.IsZero() && logBegan.Before(r.Since) {
			r.Since = logBegan
		}
		records[host.ID] = r
	}
	return records
}

// Outages returns a host's, the earliest first.
func (l *Leader) Outages(id api.HostID) (outages []api.Outage) {
	view := l.State.View()
	host, _ := view.Host(id)
	for o := range view.Outages() {
		if o.Host == string(id) || strings.EqualFold(o.Host, host.Machine.Name) {
			outages = append(outages, o.Outage)
		}
	}
	return outages
}

func (l *Leader) assess(context.Context) error {
	l.actuary.fit(l.State)
	return nil
}

// lose gives up on a silent host. That is a failure, unless the operator had emptied it.
func (r *round) lose(host state.Host) error {
	cmd := state.Command{SetHost: &state.Standing{Host: host.ID, Draining: host.Draining, Lost: true}}
	if !host.Draining || hasJobs(r.View, host.ID) {
		cmd.Outages = []state.Outage{state.NewOutage(api.Outage{Host: string(host.ID), Down: r.at})}
	}
	return r.propose(cmd)
}

// welcome returns the command that takes back a lost host, and ends its outage.
func (r *round) welcome(host state.Host) state.Command {
	cmd := state.Command{SetHost: &state.Standing{Host: host.ID, Draining: host.Draining}}
	if outage := state.NewOutage(api.Outage{Host: string(host.ID), Down: host.LostAt, Up: r.at}); r.HasOutage(outage.Key) {
		cmd.Outages = []state.Outage{outage}
	}
	return cmd
}
