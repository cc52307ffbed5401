package httpapi

import (
	"cmp"
	"context"
	"io"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// joinedLog returns a stream of a job that has many tasks: theirs, one after another, up to the first
// that has not ended. So it only ever grows, and is the same however the tasks were timed.
func (s Server) joinedLog(ctx context.Context, job *state.Job, stream api.Stream, offset int64) (io.ReadCloser, error) {
	type part struct {
		task state.Job
		size int64
	}
	var parts []part
	var size int64
	view := s.Leader.State.View()
	for task := range view.Tasks(job.ID) {
		if task.Task.Second {
			continue
		}
		counted := view.Counted(task.ID)
		if counted.State != api.Succeeded && !job.State.Final() {
			break
		}
		last := agentapi.AttemptID{Job: counted.ID, Number: cmp.Or(counted.Attempts, counted.Attempt)}
		length := counted.Logs[last.Number][stream].Size
		if counted.ExitCode == nil {
			length = max(length, s.Leader.Live.Size(last, stream))
		}
		if length > 0 {
			parts = append(parts, part{counted, int64(length)})
			size += int64(length)
		}
	}
	offset = within(offset, size)
	for len(parts) > 0 && offset >= parts[0].size {
		offset, parts = offset-parts[0].size, parts[1:]
	}
	// Once the answer has begun, a missing blob could only look like a broken connection.
	for _, p := range parts {
		if blob, stored := p.task.Logs[p.task.Attempts][stream]; stored {
			if has, err := s.Leader.Blobs.Has(ctx, job.Tenant, blob); !has {
				return nil, cmp.Or(err, error(missingBlob(blob.Digest)))
			}
		}
	}
	r, w := io.Pipe()
	go func() { // it ends when r is closed
		for _, p := range parts {
			log, err := s.readLog(ctx, p.task, 0, stream, offset)
			if err == nil {
				_, err = io.CopyN(w, log, p.size-offset)
				log.Close()
			}
			if err != nil {
				w.CloseWithError(err)
				return
			}
			offset = 0
		}
		w.Close()
	}()
	return r, nil
}
