package leader

import (
	"context"
	"errors"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
	"github.com/pacer-vm/pacer/cluster/internal/streams"
	"github.com/pacer-vm/pacer/internal/model"
)

// An attempt that ends by itself stores its logs with its result. One that the cluster stops, or
// whose host is lost, has no result, so the leader stores its own live copy. The agent may still
// be adding to that, and a longer copy replaces a shorter.

// Logs reads attempts' logs, live or stored.
func (l *Leader) Logs() streams.Logs { return streams.Logs{Blobs: l.Blobs, Live: l.Live} }

// AppendLog adds to an attempt's live log at an offset, unless that would leave a hole, and returns the log's size.
func (l *Leader) AppendLog(id model.AttemptID, stream api.Stream, offset int64, data []byte) (int64, error) {
	size, err := l.Live.Append(id, stream, offset, data)
	if a := l.Store.View().Attempt(id); a != nil && !a.Live() {
		l.storeLogsNow.Raise()
	}
	return size, err
}

// storeLogs stores the live logs of every attempt that has ended.
func (l *Leader) storeLogs(ctx context.Context) error {
	l.logsMu.Lock()
	defer l.logsMu.Unlock()
	logs, err := l.Live.List()
	for _, log := range logs {
		if a := l.Store.View().Attempt(log.Attempt); a != nil && !a.Live() && log.Size > a.Logs[log.Stream].Size {
			err = errors.Join(err, l.storeLog(ctx, a.Tenant, log))
		}
	}
	return err
}

func (l *Leader) storeLog(ctx context.Context, tenant string, log blobs.LiveLog) error {
	content, err := l.Live.Open(log.Attempt, log.Stream)
	if err != nil {
		return err
	}
	defer content.Close()
	blob, err := l.Blobs.Put(ctx, tenant, content)
	if err == nil {
		_, err = Decide(ctx, l, scheduler.KeepLog{Attempt: log.Attempt, Stream: log.Stream, Blob: blob})
	}
	return err
}
