package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

const (
	reportEvery = 500 * time.Millisecond
	retryEvery  = 250 * time.Millisecond
)

var errNotReady = errors.New("getting ready")

// watchAssignments passes on each new list of assignments until ctx ends.
func (a *agent) watchAssignments(ctx context.Context, lists chan<- []agentapi.Assignment) {
	var revision uint64
	for ctx.Err() == nil {
		latest, err := a.servers.Assignments(ctx, revision)
		if err != nil { // sendReports tells of it
			pause(ctx, retryEvery)
			continue
		}
		revision = latest.Revision
		select {
		case lists <- latest.List:
		case <-ctx.Done():
		}
	}
}

// sendReports keeps the servers informed until ctx ends.
func (a *agent) sendReports(ctx context.Context) error {
	ticker := time.NewTicker(reportEvery)
	defer ticker.Stop()
	ready, trouble := a.Ready, complaint{a.Log, "reporting to the cluster", false}
	for {
		err := a.servers.Report(ctx, *a.report.Load())
		if ctx.Err() == nil {
			trouble.note(err)
		}
		if err == nil && ready != nil {
			if err := ready(a.offer); err != nil {
				return fmt.Errorf("%w: %w", errNotReady, err)
			}
			ready = nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		case <-a.reportNow:
		}
	}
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

// persist repeats a call for as long as no server answers it.
func persist(ctx context.Context, call func() error) error {
	for {
		if err := call(); !errors.Is(err, api.ErrUnavailable) {
			return err
		}
		pause(ctx, retryEvery)
	}
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
