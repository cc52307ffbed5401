// Package httpapi serves the HTTP API. It checks who is calling and what they
// sent, and leaves every decision to the leader.
package httpapi

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"syscall"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/auth"
	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/leader"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// maxBody is the largest JSON request: a job with the most files, each with the
// longest name.
const maxBody = 16 << 20

// Blobs is the blob store.
type Blobs interface {
	Put(content io.Reader) (api.Blob, error)
	Open(digest api.Digest) (blobs.Content, error)
}

// Server is what the routes work on.
type Server struct {
	State  *state.State
	Leader *leader.Leader
	Blobs  Blobs
	Live   blobs.Live
}

// Handler returns the whole API.
func (s Server) Handler() http.Handler {
	config := huma.DefaultConfig("Pacer", "1")
	config.CreateHooks = nil // they add a $schema link to every body
	config.DocsPath = ""     // that page loads scripts from outside
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	routes := humago.New(mux, config)
	s.jobRoutes(s.router(routes, state.Operator))
	s.imageRoutes(s.router(routes, state.Operator))
	s.leaseRoutes(s.router(routes, state.Operator))
	s.fileRoutes(s.router(routes, state.Operator), s.router(routes, state.Operator, state.Agent))
	s.agentRoutes(s.router(routes, state.Agent))
	return mux
}

// router adds routes that only some roles may call.
type router struct {
	api   huma.API
	guard func(huma.Context, func(huma.Context))
}

type callerKey struct{}

// caller returns the token that a request came with.
func caller(ctx context.Context) state.Token { return ctx.Value(callerKey{}).(state.Token) }

func (s Server) router(routes huma.API, roles ...state.Role) router {
	return router{routes, func(ctx huma.Context, next func(huma.Context)) {
		secret, _ := strings.CutPrefix(ctx.Header("Authorization"), "Bearer ")
		switch token, known := s.State.View().Token(auth.Hash(secret)); {
		case !known:
			ctx.SetHeader("WWW-Authenticate", "Bearer")
			_ = huma.WriteErr(routes, ctx, http.StatusUnauthorized, "the token is missing, or is not this cluster's")
		case !slices.Contains(roles, token.Role):
			_ = huma.WriteErr(routes, ctx, http.StatusForbidden, "a token with the role "+string(token.Role)+" may not do this")
		default:
			next(huma.WithValue(ctx, callerKey{}, token))
		}
	}}
}

// register adds a route, given as its method and path.
func register[In, Out any](r router, pattern, name, summary string, handle func(context.Context, *In) (*Out, error)) {
	method, path, _ := strings.Cut(pattern, " ")
	huma.Register(r.api, huma.Operation{
		Method: method, Path: path, OperationID: name, Summary: summary, MaxBodyBytes: maxBody,
		Security: []map[string][]string{{"token": {}}}, Middlewares: huma.Middlewares{r.guard},
	}, func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, in)
		if err != nil {
			return nil, huma.NewError(statusOf(err), err.Error())
		}
		return out, nil
	})
}

type reply[Body any] struct{ Body Body }

// route adds a route that answers in JSON.
func route[In, Body any](r router, pattern, name, summary string, handle func(context.Context, *In) (Body, error)) {
	register(r, pattern, name, summary, func(ctx context.Context, in *In) (*reply[Body], error) {
		body, err := handle(ctx, in)
		return &reply[Body]{body}, err
	})
}

// download adds a route that answers with bytes. They may be a guest's, so a
// browser is told not to look into them.
func download[In any](r router, pattern, name, summary string, open func(context.Context, *In) (io.ReadCloser, error)) {
	register(r, pattern, name, summary, func(ctx context.Context, in *In) (*huma.StreamResponse, error) {
		content, err := open(ctx, in)
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			defer content.Close()
			ctx.SetHeader("Content-Type", "application/octet-stream")
			ctx.SetHeader("X-Content-Type-Options", "nosniff")
			if _, err := io.Copy(ctx.BodyWriter(), content); err != nil {
				panic(http.ErrAbortHandler) // so that the client does not take a part for the whole
			}
		}}, err
	})
}

// Stream gives a route its request's body unread.
type Stream struct{ body io.Reader }

// Resolve is called by huma.
func (s *Stream) Resolve(ctx huma.Context) []error {
	s.body = ctx.BodyReader()
	return nil
}

func (s *Stream) limited(limit api.Bytes) io.Reader {
	return http.MaxBytesReader(nil, io.NopCloser(s.body), int64(limit))
}

func statusOf(err error) int {
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case errors.Is(err, leader.ErrInvalid):
		return http.StatusUnprocessableEntity
	case errors.Is(err, leader.ErrNoJob), errors.Is(err, leader.ErrNoLease), errors.Is(err, leader.ErrNoImage), errors.Is(err, fs.ErrNotExist):
		return http.StatusNotFound
	case tooLarge:
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, syscall.ENOSPC):
		return http.StatusInsufficientStorage
	case errors.Is(err, api.ErrUnavailable), errors.Is(err, state.ErrStale), errors.Is(err, context.Canceled):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}
