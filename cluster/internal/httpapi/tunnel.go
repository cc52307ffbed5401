package httpapi

import (
	"context"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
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
			waiting, cancel := context.WithTimeout(ctx, api.MaxWait)
			defer cancel()
			fromPeer, toPeer, err := s.Leader.Tunnels.Meet(waiting, in.Move, host)
			if err != nil {
				return nil, err
			}
			return &huma.StreamResponse{Body: func(ctx huma.Context) { relay(ctx, in.body, fromPeer, toPeer) }}, nil
		}, octetStream)
}

// relay returns when either host has hung up.
func relay(ctx huma.Context, request io.Reader, fromPeer io.ReadCloser, toPeer io.WriteCloser) {
	defer fromPeer.Close()
	defer context.AfterFunc(ctx.Context(), func() { fromPeer.Close() })()
	go func() { // it ends with the request, or when the peer no longer reads
		defer toPeer.Close()
		_, _ = io.Copy(toPeer, request) // the hosts notice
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
