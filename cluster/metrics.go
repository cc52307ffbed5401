package cluster

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metricsHandler reports on this very server and, if it leads, on the cluster.
func (s *Server) metricsHandler() http.Handler {
	gauge := func(name, help string, value func() float64) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, value)
	}
	whether := func(holds func(*term) bool) func() float64 {
		return func() float64 {
			if t := s.current(); t != nil && holds(t) {
				return 1
			}
			return 0
		}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), leaderMetrics{s},
		gauge("pacer_server_leads", "1 if this server is the leader.", whether(func(t *term) bool { return t.leader != nil })),
		gauge("pacer_server_has_leader", "1 if it knows of one.", whether(func(*term) bool { return true })),
		gauge("pacer_server_applied_index", "How much of the log it has applied.", func() float64 { return float64(s.replica.raft.AppliedIndex()) }),
	)
	// It needs no token, and looks at every job, so few may ask at once.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 2})
}

// leaderMetrics come and go with the term, so none is described beforehand.
type leaderMetrics struct{ *Server }

func (leaderMetrics) Describe(chan<- *prometheus.Desc) {}

func (m leaderMetrics) Collect(out chan<- prometheus.Metric) {
	if t := m.current(); t != nil && t.leader != nil {
		t.leader.Collect(out)
	}
}
