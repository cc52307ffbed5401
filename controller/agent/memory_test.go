package agent

import (
	"testing"
	"time"

	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

func TestABestEffortGuestIsSavedForAReservedStartAndRestoredAfter(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.roomForOneGuest()
		unreserved, owner := r.bestEffort("unreserved", computes(30)), r.reserved("owner", 5, 20*time.Second, 40*time.Second, computes(5))
		r.run(unreserved)
		r.awaitStart(unreserved)
		r.assign(unreserved, owner)

		r.await("the reserved start", func() bool { return r.guest(owner).Running })
		r.wantElapsed(owner.Reservation.Start, 0)
		if !r.guest(unreserved).Saved || !r.status(unreserved).Suspended {
			t.Errorf("the best-effort guest is %+v, and reported as %+v", r.guest(unreserved), r.status(unreserved))
		}

		r.awaitSuccess(owner)
		r.await("the best-effort guest's return", func() bool { return r.guest(unreserved).Running && !r.status(unreserved).Suspended })
		if got := r.awaitSuccess(unreserved); got.CPUTime < 29.5 || got.CPUTime > 30.05 || r.guest(unreserved).Starts != 1 {
			t.Errorf("it used %v in %d starts", got.CPUTime, r.guest(unreserved).Starts)
		}
	})
}

func TestASavedGuestIsRestoredByTheNextAgent(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.roomForOneGuest()
		unreserved, owner := r.bestEffort("unreserved", computes(10)), r.reserved("owner", 5, 10*time.Second, 30*time.Second, computes(5))
		leave := r.run(unreserved)
		r.awaitStart(unreserved)
		r.assign(unreserved, owner)
		r.awaitStart(owner)
		leave()

		r.startAgent()
		r.await("the owner's end", func() bool {
			if r.guest(owner).Running && r.guest(unreserved).Running {
				t.Fatal("both guests are in memory")
			}
			return !r.guest(owner).Running
		})
		r.awaitSuccess(owner)
		if got := r.awaitSuccess(unreserved); got.CPUTime < 9.5 || got.CPUTime > 10.05 || r.guest(unreserved).Starts != 1 {
			t.Errorf("it used %v in %d starts", got.CPUTime, r.guest(unreserved).Starts)
		}
	})
}

func TestMemoryComesFreeWhileAResultWaitsForAServer(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.roomForOneGuest()
		first, second := r.reserved("first", 2, 0, 10*time.Second, computes(2)), r.reserved("second", 2, 10*time.Second, 20*time.Second, computes(2))
		r.run(first, second)
		r.awaitStart(first)
		r.setDown(true)
		r.await("the second start", func() bool { return r.guest(second).Running })
		r.wantElapsed(second.Reservation.Start, 0)
		r.setDown(false)
		r.awaitSuccess(first)
		r.awaitSuccess(second)
	})
}

func TestASealThatIsNeverHonouredDoesNotBlockAReservedStart(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.roomForOneGuest()
		liar := r.bestEffort("liar", func(g *guest) {
			g.boot()
			g.announce(func(s *protocol.Status) {
				s.Exit, s.Sealed = &protocol.Exit{}, &protocol.Seal{Logs: protocol.Offsets{1, 0}}
			})
			g.Compute(1e5)
		})
		owner := r.reserved("owner", 5, 20*time.Second, 40*time.Second, computes(5))
		r.run(liar)
		r.awaitStart(liar)
		r.assign(liar, owner)
		r.await("the reserved start", func() bool { return r.guest(owner).Running })
		if late := time.Since(owner.Reservation.Start); late > controller.Tick {
			t.Errorf("it started %v late", late)
		}
	})
}
