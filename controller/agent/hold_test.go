package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller/agent/storage"
	"github.com/pacer-vm/pacer/hypervisor/fake"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// holdable computes, and obeys orders to hold its program. It fails the test if the
// program runs while the clock lags.
func holdable(work api.CPUTime, clockLags *atomic.Bool) script {
	return func(g *guest) {
		var hold atomic.Int64
		g.onOrder = func(order protocol.Order) {
			if !order.Resume.IsZero() && time.Since(order.Resume).Abs() < 100*time.Millisecond {
				clockLags.Store(false)
			}
			hold.Store(order.Hold)
		}
		g.boot()
		const step = 0.05
		for done := api.CPUTime(0); done < work; done += step {
			for number := hold.Load(); number != 0; number = hold.Load() {
				if protocol.WriteHeld(g.Port(protocol.ControlPort), protocol.Held{Hold: number}) != nil {
					return
				}
				time.Sleep(200 * time.Millisecond)
			}
			if clockLags.Swap(false) {
				g.t.Error("the program ran before its clock was set")
			}
			g.Compute(step)
		}
		g.exit(protocol.Exit{})
	}
}

// mortal is a hypervisor whose agent can die just before or after a save or a restore.
type mortal struct {
	*fake.Hypervisor
	dies      func() bool // called at each such point
	clockLags *atomic.Bool
}

func (m mortal) around(call func() error) error {
	if m.dies() {
		return errors.New("the agent is dead")
	}
	defer m.dies()
	return call()
}

func (m mortal) Save(ctx context.Context, name string) error {
	return m.around(func() error {
		defer m.clockLags.Store(true)
		return m.Hypervisor.Save(ctx, name)
	})
}

func (m mortal) Restore(ctx context.Context, name string) error {
	return m.around(func() error { return m.Hypervisor.Restore(ctx, name) })
}

func TestCPUTimeAndTheClockAreRightWhereverTheAgentDiesInTwoSaves(t *testing.T) {
	const work, points = 60, 8
	for fatal := range int64(points + 1) {
		t.Run(fmt.Sprint("at point ", fatal), func(t *testing.T) {
			onRig(t, func(t *testing.T, r *rig) {
				var clockLags atomic.Bool
				var passed atomic.Int64
				r.roomForOneGuest()
				unreserved := r.bestEffort("unreserved", holdable(work, &clockLags))
				dir, dying := storage.AttemptDir(r.config.Dir, unreserved.String()), make(chan storage.Record, 1)
				r.libvirt = mortal{r.driver, func() bool {
					if passed.Add(1) != fatal {
						return false
					}
					records, err := storage.ReadRecords(r.config.Dir)
					if err != nil {
						t.Error(err)
					}
					dying <- records[slices.IndexFunc(records, func(r storage.Record) bool { return r.Job == unreserved.Job })]
					time.Sleep(time.Second) // in which the agent is told to leave
					return true
				}, &clockLags}

				leave := r.run(unreserved)
				r.awaitStart(unreserved)
				r.assign(unreserved,
					r.reserved("first", 2, 15*time.Second, 30*time.Second, computes(2)),
					r.reserved("second", 2, 55*time.Second, 70*time.Second, computes(2)))
				if fatal > 0 {
					r.await("the fatal point", func() bool { return len(dying) > 0 })
					last := <-dying
					leave()
					if err := last.Write(dir); err != nil { // a dead agent would have written no more
						t.Fatal(err)
					}
					r.startAgent()
				}
				if got := r.awaitSuccess(unreserved); got.CPUTime < work-0.1 || got.CPUTime > work+0.1 || passed.Load() < points {
					t.Errorf("it used %v, and passed %d points", got.CPUTime, passed.Load())
				}
			})
		})
	}
}
