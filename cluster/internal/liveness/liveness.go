// Package liveness tells from heartbeats which hosts are answering.
//
// Heartbeats come several times a second, so they stay in the leader's memory and out of the log.
// A new leader has heard nothing, and gives every host its full time again. The package is pure.
package liveness

import (
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// Detector is one leader's knowledge of the hosts. It is not safe for concurrent use.
type Detector struct {
	lostAfter time.Duration
	since     time.Time // it has been listening without a break
	checked   time.Time
	inService int
	allHeard  bool
	contacts  map[api.HostID]Contact
}

// NewDetector returns one that gives up on a host when that has been silent for lostAfter.
func NewDetector(now time.Time, lostAfter time.Duration) *Detector {
	return &Detector{lostAfter: lostAfter, since: now, contacts: map[api.HostID]Contact{}}
}

// Hear takes a host's heartbeat.
func (d *Detector) Hear(host api.HostID, h *Heartbeat) { d.contacts[host] = Contact{Heartbeat: h} }

// Contact returns what is known of a host.
func (d *Detector) Contact(host api.HostID) Contact { return d.contacts[host] }

// Interval is how often a host should report: twice a second, or as much less
// often as keeps the whole cluster to some 300 a second.
func (d *Detector) Interval() time.Duration {
	return min(d.lostAfter/4, 14*time.Second, max(500*time.Millisecond, time.Duration(d.inService)*3*time.Millisecond))
}

// silence is how long a host may go unheard before it takes no new work.
func (d *Detector) silence() time.Duration {
	return min(d.lostAfter/2, max(10*time.Second, 3*d.Interval()))
}

// Findings are what the passing of time has revealed.
type Findings struct {
	Silent []api.HostID // since the last check
	Lost   []api.HostID // and still in service
	// AllHeard is set once: when every host has reported to this leader, or has had time to find it.
	AllHeard bool
}

// Check looks at every host. It is to be called every second or so.
func (d *Detector) Check(now time.Time, view *state.View) (f Findings) {
	if !d.checked.IsZero() && now.Sub(d.checked) > max(d.lostAfter/2, 3*time.Second) {
		d.since = now // it was this server that was away
	}
	d.checked = now

	listened, silence, unheard := now.Sub(d.since), d.silence(), 0
	d.inService = 0
	for host := range view.Hosts.All() {
		if !host.InService() {
			continue
		}
		d.inService++
		contact, quiet := d.contacts[host.ID], listened
		if contact.Heartbeat == nil {
			unheard++
		} else {
			quiet = min(listened, now.Sub(contact.Heartbeat.At))
		}
		if contact.Heartbeat != nil && !contact.Silent && now.Sub(contact.Heartbeat.At) >= silence {
			d.contacts[host.ID] = Contact{contact.Heartbeat, true}
			f.Silent = append(f.Silent, host.ID)
		}
		if quiet > d.lostAfter {
			f.Lost = append(f.Lost, host.ID)
		}
	}
	const findTime = 4 * time.Second // for an agent to give up on a frozen server
	f.AllHeard = !d.allHeard && (unheard == 0 || listened > min(silence, findTime+d.Interval()))
	d.allHeard = d.allHeard || f.AllHeard
	return f
}
