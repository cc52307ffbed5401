package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/wait"
)

// ErrRemoved is what Run returns, now and at every later start, once the cluster has removed the host.
var ErrRemoved = errors.New("this host has been removed from the cluster; to add it again, empty its data directory and give it a --join token")

var errNotReady = errors.New("getting ready")

// watchAssignments passes on each new list of assignments until ctx ends.
func (a *agent) watchAssignments(ctx context.Context, lists chan<- []agentapi.Assignment) {
	select {
	case <-a.heard: // or their times could not be read
	case <-ctx.Done():
	}
	var known agentapi.Assignments
	for ctx.Err() == nil {
		latest, err := a.servers.Assignments(ctx, known)
		if known = latest; err != nil { // sendReports tells of it
			a.reportNow.Raise() // a new leader is waiting to hear
			wait.For(ctx, retryEvery)
			continue
		}
		select {
		case lists <- latest.List:
		case <-ctx.Done():
		}
	}
}

// sendReports keeps the servers informed until ctx ends.
func (a *agent) sendReports(ctx context.Context) error {
	first, trouble := true, complaint{a.Log, "reporting to the cluster", false}
	for {
		asked := time.Now()
		reply, err := a.servers.Report(ctx, *a.report.Load())
		if statusOf(err) == http.StatusGone {
			return ErrRemoved
		}
		if err == nil {
			a.metrics.reported.SetToCurrentTime()
			err = errors.Join(a.setClock(asked, reply.Now, first), a.servers.Maintain(ctx, reply))
			if first {
				close(a.heard)
			}
			if first && a.Ready != nil {
				if err := a.Ready(a.offer); err != nil {
					return fmt.Errorf("%w: %w", errNotReady, err)
				}
			}
			first = false
		}
		if ctx.Err() == nil {
			trouble.note(err)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(cmp.Or(reply.Next, retryEvery)):
		case <-a.reportNow:
		}
	}
}

func (a *agent) setClock(asked, said time.Time, first bool) error {
	const notable = 100 * time.Millisecond
	moved := a.clock.hear(asked, time.Now(), said)
	if moved.Abs() > time.Second {
		a.Log.Warn("this host's clock differs from the leader's, and deadlines go by the leader's", "by", -moved)
	}
	if first || moved.Abs() > notable {
		return a.clock.save(a.Dir)
	}
	return nil
}

// complaint logs the start of a run of failures, and its end.
type complaint struct {
	log     *slog.Logger
	doing   string
	failing bool
}

func (c *complaint) note(err error) {
	switch {
	case err != nil && !c.failing:
		c.log.Warn(c.doing+" fails; trying on", "error", err)
	case err == nil && c.failing:
		c.log.Info(c.doing + " works again")
	}
	c.failing = err != nil
}
