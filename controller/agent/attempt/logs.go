package attempt

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller/agent/retry"
	"github.com/pacer-vm/pacer/controller/agent/storage"
	"github.com/pacer-vm/pacer/internal/wait"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// LongestShipping is how long the host keeps an unassigned attempt's logs for a server to take them.
const LongestShipping = 10 * time.Minute

// shipLiveLogs keeps the server's live copy of the logs up to date until ctx ends.
func (t *Attempt) shipLiveLogs(ctx context.Context) {
	const recheck = 5 * time.Second // a new leader has none of it
	var sent protocol.Offsets
	for ctx.Err() == nil {
		select {
		case <-t.logs.Unsent:
		case <-time.After(recheck):
			sent = lastBytes(sent)
		case <-ctx.Done():
			return
		}
		_ = retry.Eagerly(ctx, func() error {
			if err := t.sendLogs(ctx, &sent); errors.Is(err, api.ErrUnavailable) {
				return err
			}
			return nil // after a refusal, the next output or recheck is soon enough
		})
		wait.For(ctx, 100*time.Millisecond) // so that small writes go together
	}
}

// shipLastLogs completes the server's copy of the logs, if it wants one. It reports
// whether ctx ended first.
func (t *Attempt) shipLastLogs(ctx context.Context) (interrupted bool) {
	if t.logs == nil || errors.Is(t.Snapshot().endReason, errHostRemoved) {
		return false
	}
	limited, cancel := context.WithTimeout(ctx, LongestShipping)
	defer cancel()
	err := retry.WhileTransient(limited, func() error { return t.sendLogs(limited, new(lastBytes(t.logs.Size()))) })
	switch {
	case err == nil, retry.Status(err) == http.StatusNotFound:
		return false
	case ctx.Err() != nil:
		return true
	}
	t.log.Warn("the end of its logs is lost", "error", err)
	return false
}

// lastBytes returns where the last byte of each stream is. Offering that to the server
// shows how much it has.
func lastBytes(sizes protocol.Offsets) protocol.Offsets {
	for i := range sizes {
		sizes[i] = max(0, sizes[i]-1)
	}
	return sizes
}

// sendLogs offers the server what comes after sent, and moves that to wherever it answers.
func (t *Attempt) sendLogs(ctx context.Context, sent *protocol.Offsets) error {
	const most = 256 << 10
	for i, size := range t.logs.Size() {
		for sent[i] < size {
			data := make([]byte, min(most, size-sent[i]))
			if err := t.logs.ReadAt(protocol.Stream(i), data, sent[i]); err != nil {
				return err
			}
			next, err := t.env.Servers.AppendLog(ctx, t.ID, storage.Streams[i], sent[i], data)
			if err != nil {
				return err
			}
			sent[i] = next
		}
	}
	return nil
}
