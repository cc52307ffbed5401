package agent

import (
	"context"
	"net/http"
	"time"
)

// This file saves the logs of an attempt that the cluster has stopped, and so will
// take no result from.

const (
	// longestDrain is how long its guest may go on sending what its program printed.
	longestDrain = 30 * time.Second
	// longestShipping is how long the host keeps the logs for a server to take them.
	longestShipping = 10 * time.Minute
)

// drain has the guest end its program, and listens until the logs are complete. It
// gives up on a guest that sends no more of them, and soon on one whose memory is needed.
func (w *watch) drain() {
	if w.snapshot().Lease != nil || w.fresh && w.status.Seq == 0 { // there is no program
		return
	}
	ctx, cancel := context.WithTimeout(w.present, longestDrain)
	defer cancel()
	began := time.Now()
	w.hurried = began.Add(longestDrain)
	w.update(func(s *snapshot) { s.draining = true })
	w.windUp(errUnassigned)
	w.changed.Raise()

	size, grown := w.logs.size(), began
	for !w.complete() && time.Since(grown) < stopLimit {
		if err := w.step(ctx); err != nil {
			return
		}
		if !w.snapshot().welcome && time.Since(began) > lastLogs {
			return
		}
		if latest := w.logs.size(); latest != size {
			size, grown = latest, time.Now()
		}
	}
}

// shipLastLogs completes the servers' copy of the logs, if they want it. It reports
// whether the agent's leaving has left that to the next.
func (t *attempt) shipLastLogs() (unfinished bool) {
	ctx, cancel := context.WithTimeout(t.present, longestShipping)
	defer cancel()
	logs, err := openLogs(t.dir)
	if err == nil {
		defer logs.close()
		err = logs.shipAll(ctx, t.servers, t.id)
	}
	switch {
	case err == nil, statusOf(err) == http.StatusNotFound:
		return false
	case t.present.Err() != nil:
		return true
	}
	t.log.Warn("the end of its logs is lost", "error", err)
	return false
}
