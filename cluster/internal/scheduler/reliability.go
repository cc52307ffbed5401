package scheduler

import (
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/admission/reliability"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/times"
)

// Reliability is how likely each host is to stay up. As an event, it replaces what placement goes by.
// Fitting one takes too long for a step, so a driver does that beside the scheduler.
type Reliability struct {
	Hosts    map[api.HostID]reliability.Estimate
	Newcomer reliability.Estimate // for any host that has joined since
}

// Of returns a host's estimate.
func (r Reliability) Of(host api.HostID) reliability.Estimate {
	if estimate, known := r.Hosts[host]; known {
		return estimate
	}
	return r.Newcomer
}

func (r Reliability) decide(s *step) (None, error) {
	before := s.reliability
	s.reliability = r
	for host := range s.Hosts.All() {
		if r.Of(host.ID) != before.Of(host.ID) {
			s.touch(host.ID)
		}
	}
	return None{}, nil
}

// FitReliability judges the hosts by the outages in a view.
func FitReliability(now time.Time, view *state.View) Reliability {
	ids, records := OutageRecords(view)
	return Judge(now, reliability.Fit(now, records), ids, records)
}

// Judge applies a model, which may be older than the records.
func Judge(now time.Time, fitted reliability.Model, ids []api.HostID, records []reliability.Record) Reliability {
	r := Reliability{Hosts: make(map[api.HostID]reliability.Estimate, len(ids)), Newcomer: fitted.Of(now, reliability.Record{Since: now})}
	for i, id := range ids {
		r.Hosts[id] = fitted.Of(now, records[i])
	}
	return r
}

// OutageRecords gives each host the outages that name it, by its ID or its name.
//
// An imported log leaves out the hosts that never failed. So it vouches, from its start, for
// those that had joined when it was imported as well as for those that it names.
func OutageRecords(view *state.View) (ids []api.HostID, records []reliability.Record) {
	named := map[string][]reliability.Outage{}
	var logBegan, imported time.Time
	for o := range view.Outages.All() {
		imported = times.Later(imported, o.ImportedAt)
		if logBegan.IsZero() && !o.ImportedAt.IsZero() {
			logBegan = o.Down
		}
		named[o.Host] = append(named[o.Host], reliability.Outage{Down: o.Down, Up: o.Up})
	}
	for host := range view.Hosts.All() {
		if host.Removed {
			continue
		}
		r := reliability.Record{Since: host.JoinedAt, Outages: slices.Concat(named[string(host.ID)], named[strings.ToLower(host.Machine.Name)])}
		slices.SortStableFunc(r.Outages, func(a, b reliability.Outage) int { return a.Down.Compare(b.Down) })
		vouched := r.Since.Before(imported) || len(r.Outages) > 0 && r.Outages[0].Down.Before(r.Since)
		if vouched && !logBegan.IsZero() {
			r.Since = times.Earlier(r.Since, logBegan)
		}
		ids, records = append(ids, host.ID), append(records, r)
	}
	return ids, records
}
