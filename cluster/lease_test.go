package cluster_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/clustertest"
	"github.com/pacer-vm/pacer/internal/model"
)

func book(t *testing.T, c *clustertest.Cluster, start time.Duration) api.LeaseAnswer {
	t.Helper()
	answer, err := c.CreateLease(t.Context(), "", api.LeaseSpec{Terms: api.Terms{Start: time.Now().Add(start), Rate: 1.5}, End: time.Now().Add(start + time.Hour)})
	check(t, err)
	return answer
}

func TestALeaseHoldsItsCPUUntilItIsEnded(t *testing.T) {
	c, host := withHost(t)
	id := book(t, c, 0).Lease.ID
	if second := book(t, c, time.Minute); second.Accepted || second.EarliestStart == nil || fits(t, c, most()) || len(c.List()) > 0 {
		t.Errorf("a second is told %+v, and the jobs are %v", second.Decision, c.List())
	}
	a := host.Next()
	status := clustertest.Running(a)
	status.Address = "10.0.0.7"
	host.Tell(status)

	lease, err := c.EndLease(t.Context(), id)
	check(t, err)
	if lease.State != api.Running || lease.Address != "10.0.0.7" || host.Assigned()[0].Spec.Deadline.After(time.Now()) {
		t.Errorf("while it shuts down it is %+v", lease)
	}
	if book(t, c, time.Second).Accepted || !book(t, c, time.Minute).Accepted {
		t.Error("its CPU should be sold again from when it has had time to shut down")
	}
	host.End(a, agentapi.Result{Ending: agentapi.Exited})
	if leases, err := c.Leases(t.Context()); err != nil || len(leases) != 2 || leases[0].State != api.Succeeded {
		t.Errorf("%+v, %v", leases, err)
	}
}

func TestALeaseThatLosesItsGuestGetsAnotherAtItsRate(t *testing.T) {
	c, host := withHost(t)
	book(t, c, 0)
	host.End(host.Begin(), agentapi.Result{Ending: agentapi.Vanished})
	if again := host.Next(); again.Number != 2 || model.Reservation(again.Reservation).RateAt(time.Now().Add(time.Minute)) < 1.499 {
		t.Errorf("%+v", again)
	}
}

func TestAConsoleKeepsItsLatestScreenAndPassesKeysOnce(t *testing.T) {
	c, host := withHost(t)
	id, ctx := book(t, c, 0).Lease.ID, t.Context()
	check(t, host.Show(ctx, id, make([]byte, 100<<10)))
	check(t, host.Show(ctx, id, []byte("login: ")))
	for offset, want := range map[int64]int{0: 64 << 10, 100 << 10: 7, 1 << 30: 64 << 10} {
		if screen, err := c.Screen(ctx, id, offset); err != nil || len(screen.Data) != want || screen.Next != 100<<10+7 {
			t.Errorf("from %d it has %d bytes, then %d: %v", offset, len(screen.Data), screen.Next, err)
		}
	}
	for _, typed := range []string{"root", "\n"} {
		check(t, c.Type(ctx, id, []byte(typed)))
		if keys, err := host.Keys(ctx, id); err != nil || string(keys) != typed {
			t.Errorf("the host reads %q, %v", keys, err)
		}
	}
	rejected(t, c.Type(ctx, id, make([]byte, 65<<10)), http.StatusUnprocessableEntity, "not reading")
	_, err := c.Screen(ctx, c.Accept(bestEffort).ID, 0)
	rejected(t, err, http.StatusNotFound, "no such lease")
}
