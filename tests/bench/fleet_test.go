package bench

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/join"
	"github.com/pacer-vm/pacer/internal/model"
	"github.com/pacer-vm/pacer/internal/wait"
)

// playHosts joins hosts that have no guests, and otherwise do all that an agent does:
// each has a connection and a certificate, follows its assignments, and reports them
// as running at their reserved rates to the end. Idle ones only report.
func playHosts(b *testing.B, joinToken string, n int, idle bool) {
	token, err := join.Parse(joinToken)
	check(b, err)
	var joining errgroup.Group
	var playing sync.WaitGroup
	b.Cleanup(playing.Wait)
	joining.SetLimit(16)
	for i := range n {
		joining.Go(func() error {
			identity, err := agentapi.Join(b.Context(), token)
			if err != nil {
				return err
			}
			h := &playedHost{machine: api.Machine{Name: fmt.Sprint("host-", i), Accelerator: api.KVM, CPUs: 16, Capacity: 14.4, Memory: 64 * api.GiB}}
			h.Client, err = agentapi.NewClient(identity)
			if err != nil {
				return err
			}
			h.assigned.Store(&agentapi.Assignments{})
			next, err := api.Retry(b.Context(), time.Minute, func() (time.Duration, error) { return h.report(b.Context()) })
			if !idle {
				playing.Go(func() { h.follow(b.Context()) })
			}
			playing.Go(func() {
				defer h.Close()
				for wait.For(b.Context(), next) {
					next, _ = h.report(b.Context()) // an agent tries on too
				}
			})
			return err
		})
	}
	check(b, joining.Wait())
}

type playedHost struct {
	*agentapi.Client
	machine  api.Machine
	assigned atomic.Pointer[agentapi.Assignments]
}

func (h *playedHost) follow(ctx context.Context) {
	for ctx.Err() == nil {
		if latest, err := h.Assignments(ctx, *h.assigned.Load()); err == nil {
			h.assigned.Store(&latest)
		} else {
			wait.For(ctx, 250*time.Millisecond)
		}
	}
}

func (h *playedHost) report(ctx context.Context) (next time.Duration, err error) {
	r := agentapi.Report{Machine: h.machine, Costs: api.Costs{Boot: 1, Staging: api.GiB}, Delivered: 16}
	for _, a := range h.assigned.Load().List {
		if model.Reservation(a.Reservation).After(time.Now()) == 0 {
			if err := h.Finish(ctx, agentapi.Result{AttemptID: a.AttemptID, Ending: agentapi.Exited, Usage: api.Usage{CPUTime: a.Spec.Work}}); err != nil {
				return 250 * time.Millisecond, err
			}
			continue
		}
		r.Attempts = append(r.Attempts, agentapi.AttemptStatus{
			AttemptID: a.AttemptID, Milestones: agentapi.Milestones{StartedAt: a.Reservation.Start},
			GuestCPU: a.Reservation.Total - model.Reservation(a.Reservation).After(time.Now()),
		})
	}
	reply, err := h.Report(ctx, r)
	return max(reply.Next, 250*time.Millisecond), err
}
