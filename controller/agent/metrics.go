package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/pacer-vm/pacer/internal/agentapi"
)

// metrics are the ones that cannot be read from the latest report.
type metrics struct {
	ticks    prometheus.Histogram
	reported prometheus.Gauge
}

func newMetrics() metrics {
	return metrics{
		prometheus.NewHistogram(prometheus.HistogramOpts{Name: "pacer_agent_tick_seconds", Help: "How long a turn of the control loop takes.", Buckets: prometheus.ExponentialBuckets(1e-3, 4, 6)}),
		prometheus.NewGauge(prometheus.GaugeOpts{Name: "pacer_agent_last_report_timestamp_seconds", Help: "When the leader last answered."}),
	}
}

// serveMetrics listens until stop is called, if the agent has an address for that.
func (a *agent) serveMetrics(ctx context.Context) (stop func(), err error) {
	if a.Metrics == "" {
		return func() {}, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", a.Metrics)
	if err != nil {
		return nil, fmt.Errorf("serving metrics: %w", err)
	}
	gauge := func(name, help string, value func(*agentapi.Report) float64) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return value(a.report.Load()) })
	}
	sum := func(of func(agentapi.AttemptStatus) float64) func(*agentapi.Report) float64 {
		return func(r *agentapi.Report) (total float64) {
			for _, status := range r.Attempts {
				total += of(status)
			}
			return total
		}
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), a.metrics.ticks, a.metrics.reported,
		gauge("pacer_agent_cpus", "The CPUs that guests may run on.", func(r *agentapi.Report) float64 { return float64(r.Machine.CPUs) }),
		gauge("pacer_agent_delivered_cpus", "What other processes leave of them.", func(r *agentapi.Report) float64 { return float64(r.Delivered) }),
		gauge("pacer_agent_boot_cpu_seconds", "What a boot costs.", func(r *agentapi.Report) float64 { return float64(r.Costs.Boot) }),
		gauge("pacer_agent_guests", "Guests, saved ones too.", func(r *agentapi.Report) float64 { return float64(len(r.Attempts)) }),
		gauge("pacer_agent_used_cpus", "The CPU that they are getting.", sum(func(s agentapi.AttemptStatus) float64 { return float64(s.Rate) })),
		gauge("pacer_agent_guests_at_risk", "Those that are not expected to meet their deadline.", sum(func(s agentapi.AttemptStatus) float64 {
			if s.AtRisk {
				return 1
			}
			return 0
		})),
	)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 2}))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			a.Log.Error("serving metrics", "error", err)
		}
	})
	return func() {
		server.Close()
		serving.Wait()
	}, nil
}
