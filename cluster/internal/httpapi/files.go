package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"syscall"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/leader"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// LogPath names a place in one of an attempt's streams.
type LogPath struct {
	JobPath
	Name    api.Stream `path:"stream" enum:"stdout,stderr"`
	Attempt int        `query:"attempt" minimum:"0" doc:"From 1. The latest by default."`
	Offset  int64      `query:"offset" minimum:"0"`
}

// BlobPath names a blob through a job. Knowing a digest is not enough to read it.
type BlobPath struct {
	JobPath
	Digest api.Digest `path:"digest"`
}

func (s Server) fileRoutes(readers, writers router) {
	route(writers, "POST /v1/blobs", "upload", "Store the request's body, for use as an input or an image.",
		func(ctx context.Context, in *struct{ Stream }) (api.Blob, error) {
			return s.store(ctx, leader.Caller(ctx).Subject, in.Stream)
		})

	download(readers, "GET /v1/jobs/{id}/outputs/{digest}", "get-output", "Fetch one of a job's outputs.",
		func(ctx context.Context, in *BlobPath) (io.ReadCloser, error) {
			job, err := s.Leader.Record(in.ID)
			if err != nil {
				return nil, err
			}
			return s.openAmong(ctx, job, job.Outputs, in.Digest)
		})

	download(readers, "GET /v1/jobs/{id}/logs/{stream}", "get-log", "Fetch what a job has written to a stream so far. That of a job of many tasks is theirs in order, up to the first that has not ended.",
		func(ctx context.Context, in *LogPath) (io.ReadCloser, error) {
			job, err := s.Leader.Record(in.ID)
			if err != nil {
				return nil, err
			}
			return s.readLog(ctx, job, in.Attempt, in.Name, in.Offset)
		})
}

// readLog opens a stream at an offset. A negative one counts back from its end.
func (s Server) readLog(ctx context.Context, job state.Job, attempt int, stream api.Stream, offset int64) (io.ReadCloser, error) {
	if job.Parallel() {
		return s.joinedLog(ctx, &job, stream, offset)
	}
	log, err := s.openLog(ctx, job, attempt, stream)
	if err != nil || log == nil {
		return http.NoBody, err
	}
	size, err := log.Seek(0, io.SeekEnd)
	if err == nil {
		_, err = log.Seek(within(offset, size), io.SeekStart)
	}
	if err != nil {
		return nil, errors.Join(err, log.Close())
	}
	return log, nil
}

func within(offset, size int64) int64 {
	if offset < 0 {
		return max(0, size+offset)
	}
	return min(offset, size)
}

func (s Server) tail(ctx context.Context, job state.Job, stream api.Stream, length int64) (io.ReadCloser, error) {
	return s.readLog(ctx, job, 0, stream, -length)
}

// lastCheck is an empty reader that fails if the check does.
type lastCheck func() error

func (check lastCheck) Read([]byte) (int, error) { return 0, cmp.Or(check(), io.EOF) }

func (s Server) store(ctx context.Context, tenant string, body Stream) (api.Blob, error) {
	stillAllowed := lastCheck(func() error { return leader.CheckCaller(ctx, s.State.View()) })
	blob, err := s.Leader.Blobs.Put(ctx, tenant, io.MultiReader(body.limited(api.MaxFileBytes), stillAllowed))
	if errors.Is(err, syscall.ENOSPC) {
		err = fmt.Errorf("the server's blob store is full: %w", syscall.ENOSPC)
	}
	return blob, err
}

func (s Server) openAmong(ctx context.Context, job state.Job, files []api.File, digest api.Digest) (io.ReadCloser, error) {
	if !slices.ContainsFunc(files, func(f api.File) bool { return f.Digest == digest }) {
		return nil, fmt.Errorf("blob %.80q of this job: %w", digest, fs.ErrNotExist)
	}
	return s.openBlob(ctx, job.Tenant, digest)
}

// openLog returns the stored copy of a log, or the live one if that is longer. It is nil if both are empty.
func (s Server) openLog(ctx context.Context, job state.Job, attempt int, stream api.Stream) (io.ReadSeekCloser, error) {
	attempt = cmp.Or(attempt, job.Attempts, job.Attempt)
	stored, id := job.Logs[attempt][stream], agentapi.AttemptID{Job: job.ID, Number: attempt}
	if s.Leader.Live.Size(id, stream) > stored.Size {
		return s.Leader.Live.Open(id, stream)
	}
	if stored.Size == 0 {
		return nil, nil
	}
	return s.openBlob(ctx, job.Tenant, stored.Digest)
}

// openBlob does not say where a missing blob was looked for.
func (s Server) openBlob(ctx context.Context, tenant string, digest api.Digest) (blobs.Content, error) {
	content, err := s.Leader.Blobs.Open(ctx, blobs.Key{Tenant: tenant, Digest: digest})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, missingBlob(digest)
	}
	return content, err
}

// missingBlob is the error for a blob that the state needs and the store lacks.
type missingBlob api.Digest

func (missingBlob) Is(target error) bool { return target == fs.ErrNotExist }

func (digest missingBlob) Error() string {
	return fmt.Sprintf("the file is missing from the cluster's blob store, and only the operator can bring it back, from a backup (%s)", string(digest))
}
