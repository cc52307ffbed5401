// Package cluster is a Pacer server: the Raft log, the state that it adds up to,
// and the HTTP API in front of them. It is the only package that imports Raft.
package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/auth"
	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/httpapi"
	"github.com/pacer-vm/pacer/cluster/internal/leader"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// DefaultRetention outlasts a weekend and a holiday.
const DefaultRetention = 7 * 24 * time.Hour

// Config is a server's settings.
type Config struct {
	Dir string
	// Listen is the address to serve on. If empty, it is the one used last time,
	// or else a free port on loopback.
	Listen string
	// Retention is how long a job is kept after its end, with its logs and files.
	// Zero means DefaultRetention.
	Retention time.Duration
	Log       *slog.Logger
}

// Server is a running server.
type Server struct {
	config    Config
	life      context.Context
	stop      context.CancelCauseFunc
	state     *state.State
	replica   *replica
	authority auth.Authority
	listener  net.Listener
	http      *http.Server
	workers   sync.WaitGroup
}

var errClosed = errors.New("the server was closed")

// Start opens a data directory, making a new cluster if it is empty, and returns
// once the server is answering. ctx bounds only the start.
func Start(ctx context.Context, config Config) (*Server, error) {
	s := &Server{config: config, state: state.New()}
	s.life, s.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, func() { s.stop(ctx.Err()) })()

	// Others may pass through, so that the client file can be handed to one.
	err := os.MkdirAll(config.Dir, 0o711)
	if err == nil {
		s.replica, err = openReplica(filepath.Join(config.Dir, "raft"), s.state, config.Log, s.stop)
	}
	if err != nil {
		s.stop(err)
		return nil, fmt.Errorf("opening %s: %w", config.Dir, err)
	}
	if err := s.serve(); err != nil {
		_ = s.Close() // its error would only repeat this one
		return nil, err
	}
	return s, nil
}

func (s *Server) serve() error {
	if err := s.replica.lead(s.life); err != nil {
		return err
	}
	store, err := blobs.OpenDir(filepath.Join(s.config.Dir, "blobs"))
	if err != nil {
		return err
	}
	live, err := blobs.OpenLive(filepath.Join(s.config.Dir, "live-logs"))
	if err != nil {
		return err
	}
	if s.authority, err = auth.OpenAuthority(filepath.Join(s.config.Dir, "ca.pem"), time.Now()); err != nil {
		return err
	}
	if err := s.listen(); err != nil {
		return err
	}

	lead := leader.New(s.state, s.replica, store)
	s.http = &http.Server{
		Handler:           httpapi.Server{State: s.state, Leader: lead, Blobs: store, Live: live}.Handler(),
		BaseContext:       func(net.Listener) context.Context { return s.life },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		ErrorLog:          slog.NewLogLogger(s.config.Log.Handler(), slog.LevelDebug),
	}
	s.workers.Go(func() { s.stop(s.http.Serve(s.listener)) })
	s.workers.Go(func() { lead.Run(s.life, s.config.Log) })
	s.workers.Go(func() { s.collect(lead, live) })
	return nil
}

// collect drops what is past its retention, until the server stops.
func (s *Server) collect(lead *leader.Leader, live blobs.Live) {
	retention := cmp.Or(s.config.Retention, DefaultRetention)
	for {
		select {
		case <-s.life.Done():
			return
		case <-time.After(min(retention/4, time.Minute)):
		}
		err := errors.Join(lead.Collect(s.life, retention), live.Keep(func(id api.JobID) bool {
			_, found := s.state.View().Job(id)
			return found
		}))
		if err != nil && s.life.Err() == nil {
			s.config.Log.Warn("collecting old jobs", "error", err)
		}
	}
}

func (s *Server) listen() (err error) {
	addresses := []string{s.config.Listen}
	if s.config.Listen == "" {
		addresses = slices.Concat(lastClientFile(s.ClientFile()).Addresses, []string{"127.0.0.1:0"})
	}
	var plain net.Listener
	for _, address := range addresses {
		if plain, err = new(net.ListenConfig).Listen(s.life, "tcp", address); err == nil {
			break
		}
	}
	if err != nil {
		return err
	}
	ip := plain.Addr().(*net.TCPAddr).IP
	if ip.IsUnspecified() {
		return errors.Join(fmt.Errorf("%q is not an address that a client could dial: give the host too, such as 127.0.0.1:7420", s.config.Listen), plain.Close())
	}
	cert, err := s.authority.Issue(ip)
	if err != nil {
		return errors.Join(err, plain.Close())
	}
	s.listener = tls.NewListener(plain, &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS13})
	return nil
}

// Address is where the server listens.
func (s *Server) Address() string { return s.listener.Addr().String() }

// Done is closed if the server fails. Close then says why.
func (s *Server) Done() <-chan struct{} { return s.life.Done() }

// Close stops the server.
func (s *Server) Close() error {
	failure := context.Cause(s.life)
	s.stop(errClosed)
	if s.http != nil {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		if s.http.Shutdown(ctx) != nil {
			_ = s.http.Close() // cuts off the transfers that are still going
		}
	}
	s.workers.Wait()
	return errors.Join(failure, s.replica.close())
}
