package cluster

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/pacer-vm/pacer/cluster/internal/httpapi"
	"github.com/pacer-vm/pacer/cluster/internal/leader"
	"github.com/pacer-vm/pacer/internal/wait"
)

// office is one leader's term, as this server sees it.
type office struct {
	holder  raft.ServerID
	term    uint64
	life    context.Context
	end     context.CancelFunc
	handler http.Handler   // the API, or a way to the server that has it
	leader  *leader.Leader // nil unless it is this server's
	work    sync.WaitGroup
}

// succession passes from one office to the next.
type succession struct {
	office  atomic.Pointer[office] // nil while there is no leader
	vacancy chan func()            // something to do between two offices
}

func newSuccession() succession { return succession{vacancy: make(chan func())} }

func (s *succession) current() *office { return s.office.Load() }

func (s *succession) vacate() {
	if o := s.office.Swap(nil); o != nil {
		o.end()
		o.work.Wait()
	}
}

// follow keeps the office in step with Raft until the server stops. It polls,
// because Raft's notices of a new leader can be dropped.
func (s *Server) follow() {
	defer s.vacate()
	ticker := time.NewTicker(20 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-s.life.Done():
			return
		case task := <-s.vacancy:
			s.vacate()
			task()
		case <-ticker.C:
		}
		term := s.replica.raft.CurrentTerm()
		address, holder := s.replica.raft.LeaderWithID()
		if o := s.current(); o != nil && o.holder == holder && o.term == term && o.life.Err() == nil {
			continue
		}
		if s.vacate(); holder == "" {
			continue
		}
		o := &office{holder: holder, term: term}
		o.life, o.end = context.WithCancel(s.life)
		if string(holder) != s.self.ID {
			o.handler = s.forwarder(address)
		} else if !s.takeOffice(o) {
			o.end()
			continue
		}
		if len(s.replica.servers()) > 1 {
			s.config.Log.Info("the cluster has a leader", "address", address, "term", term)
		}
		s.office.Store(o)
	}
}

// takeOffice starts to lead, once this server has applied all that earlier leaders stored.
func (s *Server) takeOffice(o *office) bool {
	if await(o.life, s.replica.raft.Barrier(0)) != nil || o.life.Err() != nil {
		return false
	}
	o.leader = leader.New(leader.Config{
		State: s.state, Log: s.replica, Blobs: s.blobs, Live: s.live,
		Retention: s.config.Retention, LostAfter: s.config.LostAfter, NoBroker: s.config.NoBroker, FixedSplit: s.config.FixedSplit, Logger: s.config.Log,
	})
	o.handler = httpapi.Server{State: s.state, Leader: o.leader, Cluster: members{s}}.Handler()
	o.work.Go(func() {
		defer o.end()
		if err := o.leader.Run(o.life); err != nil && o.life.Err() == nil {
			s.config.Log.Warn("no longer leading", "because", err)
		}
	})
	o.work.Go(func() {
		for wait.For(o.life, 100*time.Millisecond) {
			members{s}.promote(o.life)
		}
	})
	return true
}

func (s *Server) forwarder(to raft.ServerAddress) http.Handler {
	return &httputil.ReverseProxy{
		Transport: s.peers, ErrorLog: slog.NewLogLogger(s.config.Log.Handler(), slog.LevelDebug),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "https", Host: string(to)})
			r.Out.Host = r.In.Host // a browser's form is checked against it
			r.Out.Header.Set(forwardedHeader, "1")
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
			unavailable(w, "the leader at "+string(to)+" is not answering")
		},
	}
}
