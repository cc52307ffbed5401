package leader

import (
	"context"
	"errors"

	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// An attempt that ends by itself stores its logs with its result. One that the cluster stops, or
// whose host is lost, has no result, so the leader stores its own live copy. The agent may still
// be adding to that, and a longer copy replaces a shorter.

// storeLogs stores the live logs of every attempt that is over.
func (l *Leader) storeLogs(ctx context.Context) error {
	l.logsMu.Lock()
	defer l.logsMu.Unlock()
	logs, err := l.Live.List()
	for _, log := range logs {
		job, found := l.State.View().Job(log.Job)
		over := found && (job.State.Final() || job.Attempt > log.Number)
		if over && log.Size > job.Logs[log.Number][log.Stream].Size {
			err = errors.Join(err, l.storeLog(ctx, job.Tenant, log))
		}
	}
	return err
}

func (l *Leader) storeLog(ctx context.Context, tenant string, log blobs.LiveLog) error {
	content, err := l.Live.Open(log.AttemptID, log.Stream)
	if err != nil {
		return err
	}
	defer content.Close()
	blob, err := l.Blobs.Put(ctx, tenant, content)
	if err != nil {
		return err
	}
	return l.propose(ctx, state.Command{KeepLog: &state.Log{AttemptID: log.AttemptID, Stream: log.Stream, Blob: blob}})
}
