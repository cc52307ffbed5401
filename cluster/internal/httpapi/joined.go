package httpapi

import (
	"context"
	"io"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// joinedLog returns a stream of a job that has many tasks: theirs, one after another, up to the first
// that has not ended. So it only ever grows, and is the same however the tasks were timed.
func (s Server) joinedLog(ctx context.Context, job *state.Job, stream api.Stream, offset int64) io.ReadCloser {
	var parts []api.Blob
	var size api.Bytes
	view := s.Leader.State.View()
	for task := range view.Tasks(job.ID) {
		if task.Task.Second {
			continue
		}
		counted := view.Counted(task.ID)
		if counted.State != api.Succeeded && !job.State.Final() {
			break
		}
		parts = append(parts, counted.Logs[counted.Attempts][stream])
		size += parts[len(parts)-1].Size
	}
	offset = within(offset, int64(size))
	r, w := io.Pipe()
	go func() { // it ends when r is closed
		for _, part := range parts {
			if offset < int64(part.Size) {
				if err := s.copyBlob(ctx, w, blobs.Key{Tenant: job.Tenant, Digest: part.Digest}, offset); err != nil {
					w.CloseWithError(err)
					return
				}
			}
			offset = max(0, offset-int64(part.Size))
		}
		w.Close()
	}()
	return r
}

func (s Server) copyBlob(ctx context.Context, w io.Writer, key blobs.Key, offset int64) error {
	blob, err := s.Leader.Blobs.Open(ctx, key)
	if err != nil {
		return err
	}
	defer blob.Close()
	if _, err = blob.Seek(offset, io.SeekStart); err == nil {
		_, err = io.Copy(w, blob)
	}
	return err
}
