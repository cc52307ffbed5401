package admission

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/admission/reliability"
	"github.com/pacer-vm/pacer/api"
)

const hours = 3600

// failing returns hosts named 0, 1 and so on, which failed that often in the last 100 days.
func failing(counts ...int) []Host {
	const day = 24 * time.Hour
	records := make([]reliability.Record, len(counts))
	for i, n := range counts {
		records[i].Since = epoch.Add(-100 * day)
		for j := range n {
			down := records[i].Since.Add(time.Duration(2*j+1) * 50 * day / time.Duration(n))
			records[i].Outages = append(records[i].Outages, reliability.Outage{Down: down, Up: down})
		}
	}
	model, hosts := reliability.Fit(epoch, records), make([]Host, len(counts))
	for i := range hosts {
		hosts[i] = newHost(3.6, 16)
		hosts[i].ID, hosts[i].Reliability = api.HostID(fmt.Sprint(i)), model.Of(epoch, records[i])
	}
	return hosts
}

func TestNeedyJobsGetTheReliableHostsAndSmallOnesTheRest(t *testing.T) {
	var f Fleet
	for _, h := range failing(5, 0, 40) {
		f.Set(epoch, h)
	}
	lastTry := request("", 20, hours)
	lastTry.LastTry = true
	for name, c := range map[string]struct {
		r    Request
		host api.HostID
		need api.Need
	}{
		"long":             {request("", 10*hours, 48*hours), "1", api.NeedHigh},
		"small":            {request("", 20, hours), "2", api.NeedLow},
		"middling":         {request("", hours/3, 48*hours), "0", api.NeedLow},
		"small, but tight": {request("", 20, 30), "1", api.NeedCritical},
		"small, no retry":  {lastTry, "1", api.NeedCritical},
	} {
		plan := f.Admit(epoch, c.r)
		if why := f.Explain(epoch, c.r, plan.Host, epoch); plan.Host != c.host || why.Need != c.need || why.Undisturbed < 0.99 || why.Undisturbed >= 1 {
			t.Errorf("%s went to host %s: %+v", name, plan.Host, *why)
		}
	}
}

func TestTheBestHostIsLeftToNeedierJobsAndIsNotCrowdedForLittle(t *testing.T) {
	hosts := failing(10, 11, 12, 13)
	place := func(r Request) api.HostID {
		plan := Admit(epoch, hosts, r)
		hosts[plan.Host[0]-'0'].commit(r, plan)
		return plan.Host
	}
	wide := request("wide", 400*hours, 1000*hours)
	wide.Size.CPU = 4
	if first, second := place(wide), place(request("long", 100*hours, 1000*hours)); first != "0" || second != "1" {
		t.Errorf("they went to %s and %s", first, second)
	}
}

func TestReliabilityNeverDecidesWhetherAJobFits(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	hosts, refused := failing(0, 1, 2, 3, 5, 8, 13, 21), 0
	for i := range 300 {
		r := request(fmt.Sprint(i), api.CPUTime(100+rng.IntN(4000)), float64(4500+rng.IntN(5000)))
		plan, anywhere := Admit(epoch, hosts, r), false
		for _, h := range hosts {
			anywhere = anywhere || Admit(epoch, []Host{h}, r).Accepted
		}
		if plan.Accepted != anywhere {
			t.Fatalf("job %d: %+v", i, plan.Decision)
		}
		if plan.Accepted {
			hosts[plan.Host[0]-'0'].commit(r, plan)
			continue
		}
		refused++
		if refused == 5 {
			return
		}
	}
	t.Error("the fleet never filled")
}

func TestATrialsDecisionsSeeEachOtherAndLeaveNoTrace(t *testing.T) {
	var f Fleet
	for _, h := range failing(0, 0) {
		h.Capacity.CPU = 1
		f.Set(epoch, h)
	}
	for range 2 {
		trial, fitted := f.Try(epoch), 0
		for ; fitted < 9; fitted++ {
			if _, fits := trial.Add(request(fmt.Sprint(fitted), 40, 100)); !fits {
				break
			}
		}
		if changes := trial.End(); fitted != 4 || len(changes["0"]) != 2 || len(changes["1"]) != 2 {
			t.Errorf("%d fit: %+v", fitted, changes)
		}
	}
}
