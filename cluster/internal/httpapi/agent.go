package httpapi

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/leader"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

func callingHost(ctx context.Context) api.HostID { return api.HostID(leader.Caller(ctx).Subject) }

// assigned returns a job if the calling agent is to be running it.
func (s Server) assigned(ctx context.Context, id api.JobID) (state.Job, error) {
	job, err := s.Leader.Record(id)
	if err != nil || job.Host != callingHost(ctx) || job.State.Final() || job.Held {
		return state.Job{}, leader.NotFound("job", id)
	}
	return job, nil
}

func (s Server) agentRoutes(r router) {
	type watch struct {
		Revision uint64 `query:"revision"`
	}
	route(r, "GET /v1/agent/assignments", "agent-assignments", "Wait for a change in what the host should run.",
		func(ctx context.Context, in *watch) (agentapi.Assignments, error) {
			ctx, cancel := context.WithTimeout(ctx, api.MaxWait)
			defer cancel()
			return s.Leader.Assignments(ctx, callingHost(ctx), in.Revision), nil
		})

	route(r, "POST /v1/agent/reports", "agent-report", "Say how the host and its guests are doing.",
		func(ctx context.Context, in *struct{ Body agentapi.Report }) (agentapi.Reply, error) {
			next, err := s.Leader.Report(ctx, callingHost(ctx), in.Body)
			return agentapi.Reply{Now: time.Now().UTC(), Next: next, Servers: s.Cluster.Addresses()}, err
		})

	route(r, "POST /v1/agent/certificate", "agent-certificate", "Renew the host's certificate.",
		func(ctx context.Context, in *struct{ Body agentapi.KeyRequest }) (agentapi.Certificate, error) {
			return s.certify(callingHost(ctx), in.Body)
		})

	type upload struct {
		JobPath
		Stream
	}
	route(r, "POST /v1/agent/jobs/{id}/blobs", "agent-upload", "Store a log or an output of a job that the host is running.",
		func(ctx context.Context, in *upload) (api.Blob, error) {
			job, err := s.assigned(ctx, in.ID)
			if err != nil {
				return api.Blob{}, err
			}
			return s.store(ctx, job.Tenant, in.Stream)
		})

	route(r, "POST /v1/agent/results", "agent-result", "Record the end of an attempt.",
		func(ctx context.Context, in *struct{ Body agentapi.Result }) (agentapi.Done, error) {
			return agentapi.Done{}, s.Leader.Finish(ctx, callingHost(ctx), in.Body)
		})

	download(r, "GET /v1/agent/jobs/{id}/blobs/{digest}", "agent-blob", "Fetch the image or an input of a job that the host is running.",
		func(ctx context.Context, in *BlobPath) (io.ReadCloser, error) {
			job, err := s.assigned(ctx, in.ID)
			if err != nil {
				return nil, err
			}
			if job.Root != nil && job.Root.Digest == in.Digest || job.Task != nil && s.Leader.IsHanded(&job, in.Digest) {
				return s.openBlob(ctx, job.Tenant, in.Digest)
			}
			return s.openAmong(ctx, job, job.Spec.Inputs, in.Digest)
		})

	type show struct {
		JobPath
		Body api.Screen
	}
	route(r, "POST /v1/agent/jobs/{id}/screen", "agent-screen", "Pass on what a lease's console has shown.",
		func(ctx context.Context, in *show) (agentapi.Done, error) {
			if _, err := s.assigned(ctx, in.ID); err != nil {
				return agentapi.Done{}, err
			}
			return agentapi.Done{}, s.Leader.Show(in.ID, in.Body.Data)
		})

	route(r, "POST /v1/agent/jobs/{id}/keys", "agent-keys", "Wait for what is typed on a lease's console, and take it.",
		func(ctx context.Context, in *JobPath) (api.Keys, error) {
			if _, err := s.assigned(ctx, in.ID); err != nil {
				return api.Keys{}, err
			}
			ctx, cancel := context.WithTimeout(ctx, api.MaxWait)
			defer cancel()
			return s.Leader.TakeKeys(ctx, in.ID)
		})

	type appendLog struct {
		LogPath
		Stream
	}
	route(r, "POST /v1/agent/jobs/{id}/logs/{stream}", "agent-log", "Add to the log of an attempt that is running, or that the cluster has stopped.",
		func(ctx context.Context, in *appendLog) (agentapi.LogSize, error) {
			job, err := s.Leader.Record(in.ID)
			if err != nil || job.Host != callingHost(ctx) || job.Held || job.ExitCode != nil {
				return agentapi.LogSize{}, leader.NotFound("job", in.ID)
			}
			if cmp.Or(in.Attempt, job.Attempt) != job.Attempt {
				return agentapi.LogSize{}, fmt.Errorf("attempt %d is not the one to be running: %w", in.Attempt, fs.ErrNotExist)
			}
			data, err := io.ReadAll(in.limited(maxBody))
			if err != nil {
				return agentapi.LogSize{}, err
			}
			size, err := s.Leader.Live.Append(agentapi.AttemptID{Job: job.ID, Number: job.Attempt}, in.Name, in.Offset, data)
			return agentapi.LogSize{Size: size}, err
		})
}
