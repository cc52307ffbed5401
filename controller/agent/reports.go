package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/controller/agent/retry"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// ErrRemoved is what Run returns, now and at every later start, once the cluster has removed the host.
var ErrRemoved = errors.New("this host has been removed from the cluster; to add it again, empty its data directory and give it a --join token")

var errNotReady = errors.New("getting ready")

// watchAssignments passes on each new list of assignments until ctx ends.
func (a *agent) watchAssignments(ctx context.Context, lists chan<- agentapi.Assignments) {
	select {
	case <-a.clockSynced: // or their times could not be read
	case <-ctx.Done():
	}
	var known agentapi.Assignments
	for ctx.Err() == nil {
		err := retry.Eagerly(ctx, func() (err error) {
			known, err = a.servers.Assignments(ctx, known)
			if err != nil { // sendReports logs it
				a.reportNow.Raise() // a new leader is waiting to hear
			}
			return err
		})
		if err != nil {
			return
		}
		select {
		case lists <- known:
		case <-ctx.Done():
		}
	}
}

// sendReports keeps the servers informed until ctx ends.
func (a *agent) sendReports(ctx context.Context) error {
	failures := retry.NewFailureLog(a.Log, "reporting to the cluster")
	for first := true; ; first = false {
		reply, asked, err := a.sendReport(ctx, failures)
		if err != nil {
			return err
		}
		a.env.Advice.Store(&reply)
		a.metrics.reported.SetToCurrentTime()
		err = errors.Join(a.syncClock(asked, reply.Now, first), a.servers.Maintain(ctx, reply))
		if ctx.Err() == nil {
			failures.Note(err)
		}
		if first {
			if err := a.becomeReady(); err != nil {
				return fmt.Errorf("%w: %w", errNotReady, err)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(cmp.Or(reply.Next, controller.Tick)):
		case <-a.reportNow:
		}
	}
}

// sendReport sends the latest report until a leader takes one, and says when that one was sent.
func (a *agent) sendReport(ctx context.Context, failures *retry.FailureLog) (reply agentapi.Reply, asked time.Time, err error) {
	err = retry.Eagerly(ctx, func() (err error) {
		asked = time.Now()
		reply, err = a.servers.Report(ctx, *a.report.Load())
		if retry.Status(err) == http.StatusGone {
			return backoff.Permanent(ErrRemoved)
		}
		if err != nil && ctx.Err() == nil {
			failures.Note(err)
		}
		return err
	})
	return reply, asked, err
}

func (a *agent) becomeReady() error {
	close(a.clockSynced)
	if a.Ready == nil {
		return nil
	}
	return a.Ready(a.offer)
}

func (a *agent) syncClock(asked, leaderTime time.Time, first bool) error {
	const worthSaving = 100 * time.Millisecond
	moved := a.env.Clock.Sync(asked, time.Now(), leaderTime)
	if moved.Abs() > time.Second {
		a.Log.Warn("this host's clock differs from the leader's, and deadlines go by the leader's", "by", -moved)
	}
	if first || moved.Abs() > worthSaving {
		return a.env.Clock.Save(a.Dir)
	}
	return nil
}
