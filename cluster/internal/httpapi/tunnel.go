package httpapi

import (
	"context"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/access"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// tunnelRoute lets the two hosts of a move talk, although both only dial out. Each is answered with what the other sends.
func (s Server) tunnelRoute(r router) {
	type tunnel struct {
		JobPath
		Move uint64 `path:"move"`
		Stream
	}
	register(r, "POST /v1/agent/jobs/{id}/moves/{move}", "agent-tunnel", "Talk with the other host of a move.",
		func(ctx context.Context, in *tunnel) (*huma.StreamResponse, error) {
			a, host := s.Store.View().Latest(in.ID), callingHost(ctx)
			if a == nil || a.Move.ID == 0 || a.Move.ID != in.Move || host != a.Host && host != a.Move.To {
				return nil, reject.NotFound("move of job", in.ID)
			}
			return meet(ctx, in.Stream, func(ctx context.Context) (io.ReadCloser, io.WriteCloser, error) {
				return s.Leader.Tunnels.Meet(ctx, in.Move, host)
			})
		}, octetStream)
}

// execRoute joins a tenant to the host of its guest. A guest has its tenant's secrets, so not even an operator may enter another's.
func (s Server) execRoute(writers router) {
	type exec struct {
		JobPath
		Stream
	}
	register(writers, "POST /v1/jobs/{id}/exec", "exec", "Run a command in a running guest. Both bodies are lines of JSON, sent at the same time over HTTP/2.",
		func(ctx context.Context, in *exec) (*huma.StreamResponse, error) {
			a := s.Store.View().Latest(in.ID)
			switch {
			case a == nil:
				return nil, reject.Invalid("job %s has several tasks; name one with --task", in.ID)
			case !access.Caller(ctx).Owns(a.Tenant):
				return nil, reject.Invalid("job %s is tenant %s's, and only that tenant can run a command in it", in.ID, a.Tenant)
			case a.Suspended && a.Live():
				return nil, reject.Invalid("job %s is suspended, so it has no guest to run a command in", in.ID)
			case a.State() != api.Running:
				return nil, reject.Invalid("job %s is not running: its state is %s", in.ID, a.State())
			}
			if err := s.note(ctx, "job.exec", string(in.ID)); err != nil {
				return nil, err
			}
			return meet(ctx, in.Stream, func(ctx context.Context) (io.ReadCloser, io.WriteCloser, error) {
				return s.Leader.Execs.Call(ctx, a.Host, in.ID)
			})
		}, octetStream)
}

func (s Server) answerExecRoute(r router) {
	type answer struct {
		JobPath
		Session uint64 `path:"session"`
		Stream
	}
	register(r, "POST /v1/agent/jobs/{id}/execs/{session}", "agent-exec", "Talk with a tenant who is waiting to run a command.",
		func(ctx context.Context, in *answer) (*huma.StreamResponse, error) {
			return meet(ctx, in.Stream, func(ctx context.Context) (io.ReadCloser, io.WriteCloser, error) {
				return s.Leader.Execs.Answer(ctx, callingHost(ctx), agentapi.ExecCall{Job: in.ID, Session: in.Session})
			})
		}, octetStream)
}

// meet waits for a request's peer, and answers with what that sends.
func meet(ctx context.Context, request Stream, peer func(context.Context) (io.ReadCloser, io.WriteCloser, error)) (*huma.StreamResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, api.MaxWait)
	defer cancel()
	fromPeer, toPeer, err := peer(ctx)
	return &huma.StreamResponse{Body: func(ctx huma.Context) { relay(ctx, request.body, fromPeer, toPeer) }}, err
}

// relay returns when either end has hung up.
func relay(ctx huma.Context, request io.Reader, fromPeer io.ReadCloser, toPeer io.WriteCloser) {
	defer fromPeer.Close()
	defer context.AfterFunc(ctx.Context(), func() { fromPeer.Close() })()
	go func() { // it ends with the request, or when the peer no longer reads
		defer toPeer.Close()
		_, _ = io.Copy(toPeer, request) // both ends notice
	}()
	ctx.SetHeader("Content-Type", octetStream)
	answer := flushingWriter{ctx.BodyWriter().(http.ResponseWriter)}
	if _, err := answer.Write(nil); err == nil {
		_, _ = io.Copy(answer, fromPeer)
	}
}

type flushingWriter struct{ http.ResponseWriter }

func (w flushingWriter) Write(data []byte) (int, error) {
	n, err := w.ResponseWriter.Write(data)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(w.ResponseWriter).Flush()
}
