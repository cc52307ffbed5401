package agent

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller/agent/host"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// counts does a CPU-second for each of so many steps, and keeps its place in its memory.
func counts(steps int) script {
	return func(g *guest) {
		done, _ := strconv.Atoi(string(g.Memory())) // after a boot there is none
		if done == 0 {
			g.boot()
		} else {
			g.serve()
		}
		for ; done < steps && g.Compute(1); done++ {
			g.Remember([]byte(strconv.Itoa(done + 1)))
			g.locked(func() { g.status.Progress = new(float64(done+1) / float64(steps)) })
		}
		g.exit(protocol.Exit{})
	}
}

func (r *rig) checkpointsTaken() (all []agentapi.StoredCheckpoint) {
	r.locked(func() { all = r.checkpoints })
	return all
}

// next returns the attempt that carries on a's guest, on r.
func (r *rig) next(a agentapi.Assignment, s script, origin agentapi.Origin) agentapi.Assignment {
	a.Number, a.Origin, a.Departure = a.Number+1, origin, 0
	a.Origin.Platform = r.offer.Platforms.Best()
	r.scripts.Store(a.String(), s)
	return a
}

func TestAGuestIsResumedFromItsCheckpointWithItsCPUTime(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		a := r.bestEffort("job", counts(100))
		a.Spec.Checkpoint = api.Checkpointing(30 * time.Second)
		r.run(a)
		r.await("two checkpoints", func() bool { return len(r.checkpointsTaken()) == 2 })
		r.await("it is settled", func() bool { return !r.guest(a).Unsettled })
		last := r.checkpointsTaken()[1]
		if used := last.Usage.CPUTime; used < 59 || used > 62 {
			t.Errorf("the second is after %s", used)
		}

		resumed := r.next(a, counts(100), agentapi.Origin{Checkpoint: 2, Manifest: last.Manifest, Usage: last.Usage})
		r.assign(resumed)
		if result := r.awaitSuccess(resumed); result.CPUTime < 99 || result.CPUTime > 101.5 || r.guest(resumed).CPU > 42 || result.Span < 99 {
			t.Errorf("its new guest used %s: %+v", r.guest(resumed).CPU, result)
		}
	})
}

func TestAShortJobTakesNoCheckpointAndAReservedOneOnlyWhatItsAllowancePaysFor(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		short, unpaid := r.bestEffort("short", counts(200)), r.reserved("unpaid", 100, 0, time.Hour, counts(100))
		unpaid.Spec.Checkpoint = api.Checkpointing(10 * time.Second)
		r.run(short, unpaid)
		r.awaitSuccess(short)
		if taken := r.checkpointsTaken(); len(taken) > 0 {
			t.Errorf("%+v", taken)
		}
	})
}

// dear takes a long pause for each snapshot.
type dear struct{ host.Driver }

func (d dear) Snapshot(ctx context.Context, name string, disks []string) (time.Duration, error) {
	_, err := d.Driver.Snapshot(ctx, name, disks)
	return 10 * time.Second, err
}

func TestCheckpointsThatNoReservationPaysForTakeLittleOfTheHost(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.libvirt = dear{r.libvirt}
		a := r.bestEffort("job", counts(290))
		a.Spec.Checkpoint = api.Checkpointing(api.MinCheckpointInterval)
		r.run(a)
		r.awaitSuccess(a)
		// It had saved up 30 CPU-seconds, and has had 29 more.
		if n := len(r.checkpointsTaken()); n < 5 || n > 7 {
			t.Errorf("it took %d, of 10 CPU-seconds each", n)
		}
	})
}

func TestACheckpointThatCannotBeReadIsSaidToBeSo(t *testing.T) {
	onRig(t, func(_ *testing.T, r *rig) {
		a := r.next(r.bestEffort("job", nil), counts(1), agentapi.Origin{Checkpoint: 3, Manifest: api.Blob{Digest: "sha256:gone"}})
		r.run(a)
		r.awaitEnd(a, agentapi.Unrestored, "checkpoint 3 could not be restored: reading its manifest")
	})
}

// move is two hosts, between which a guest has been copied whole.
type move struct {
	from, to          *rig
	leaving, arriving agentapi.Assignment
	stopFrom, stopTo  func() // their agents
}

func beginMove(t *testing.T, from *rig, receiver func(host.Driver) host.Driver) *move {
	m := &move{from: from, to: newRig(t), leaving: from.bestEffort("job", counts(100))}
	m.to.tunnels, m.to.libvirt = from.tunnels, receiver(m.to.libvirt)
	m.stopFrom = from.run(m.leaving)
	from.await("some work", func() bool { return from.status(m.leaving).CPUTime > 30 })
	m.leaving.Departure, m.arriving = 7, m.to.next(m.leaving, counts(100), agentapi.Origin{Move: 7, Pending: true})
	from.assign(m.leaving)
	m.stopTo = m.to.run(m.arriving)
	return m
}

// awaitVerdict returns what the receiver reports, once both guests have been seen to wait for the cluster, through a restart of their agents.
func (m *move) awaitVerdict() (arrival agentapi.Arrival) {
	m.to.await("the guest's arrival", func() bool {
		m.to.locked(func() { arrival = m.to.report.Arrivals["job"] })
		return arrival.Move == 7
	})
	m.stopFrom()
	m.stopTo()
	m.from.startAgent()
	m.to.startAgent()
	time.Sleep(5 * time.Minute)
	if old, copied := m.from.guest(m.leaving), m.to.guest(m.arriving); !old.Paused || !copied.Paused || !old.Running || !copied.Running {
		m.from.t.Fatalf("before the cluster has decided, the guest is %+v and its copy %+v", old, copied)
	}
	return arrival
}

func asItIs(d host.Driver) host.Driver { return d }

func TestAMovedGuestRunsOnlyOnceTheClusterHasGivenItToItsNewHost(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		m := beginMove(t, r, asItIs)
		m.arriving.Origin.Usage, m.arriving.Origin.Pending = m.awaitVerdict().Usage, false
		m.from.assign()
		m.to.assign(m.arriving)
		if result := m.to.awaitSuccess(m.arriving); result.Move != 7 || result.CPUTime < 99 || result.CPUTime > 101.5 || m.to.guest(m.arriving).CPU > 71 {
			t.Errorf("%+v", result)
		}
		m.from.awaitNoGuests()
	})
}

func TestAGuestGoesOnWhereItWasIfItsMoveIsCalledOff(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		m := beginMove(t, r, asItIs)
		m.awaitVerdict()
		m.leaving.Departure = 0
		m.from.assign(m.leaving)
		m.from.awaitSuccess(m.leaving)

		// The same number then comes as an attempt of its own, with no list in between.
		fresh := m.to.next(m.leaving, counts(3), agentapi.Origin{})
		fresh.Origin = agentapi.Origin{}
		m.to.assign(fresh)
		if result := m.to.awaitSuccess(fresh); result.Move != 0 || !near(result.CPUTime, 3) {
			t.Errorf("the copy has run in its place: %+v", result)
		}
	})
}

// noRoom cannot receive a guest.
type noRoom struct{ host.Driver }

func (noRoom) Receive(context.Context, hypervisor.Spec, hypervisor.Tunnel) error {
	return errors.New("there is no room")
}

func TestAMoveThatFailsIsReportedAtBothEndsAndNeedsNoLeaderToRunOn(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		m := beginMove(t, r, func(d host.Driver) host.Driver { return noRoom{d} })
		if result := m.to.awaitEnd(m.arriving, agentapi.Crashed, "there is no room"); result.Move != 7 {
			t.Errorf("%+v", result)
		}
		r.await("the sender's word", func() bool { return r.status(m.leaving).Departure.Fault != "" })
		r.awaitSuccess(m.leaving)
	})
}
