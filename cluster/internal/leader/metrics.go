package leader

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/access"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// metrics count from the start of a leader's term. No label names a job, a host or a tenant.
type metrics struct {
	decisions *prometheus.CounterVec
	deciding  prometheus.Histogram

	began       time.Time
	endedBefore state.Day // on that day
}

func newMetrics(view *state.View) metrics {
	m := metrics{
		prometheus.NewCounterVec(prometheus.CounterOpts{Name: "pacer_submissions_total", Help: "Jobs and leases that were asked for, by the answer."}, []string{"answer"}),
		prometheus.NewHistogram(prometheus.HistogramOpts{Name: "pacer_admission_seconds", Help: "How long admission takes.", Buckets: prometheus.ExponentialBuckets(1e-4, 4, 9)}),
		now(), endedSince(view, now()),
	}
	for _, answer := range []string{"accepted", "refused", "storm"} {
		m.decisions.WithLabelValues(answer)
	}
	return m
}

// count passes on the answer to a submission.
func (m metrics) count(p Promised, err error) (Promised, error) {
	switch {
	case err != nil:
	case p.RetryAt != nil:
		m.decisions.WithLabelValues("storm").Inc()
	case p.Accepted:
		m.decisions.WithLabelValues("accepted").Inc()
		m.deciding.Observe(p.Took.Seconds())
	default:
		m.decisions.WithLabelValues("refused").Inc()
		m.deciding.Observe(p.Took.Seconds())
	}
	return p, err
}

var (
	jobsMetric      = prometheus.NewDesc("pacer_jobs", "Unfinished jobs. One that is at risk counts only as that.", []string{"standing"}, nil)
	endedMetric     = prometheus.NewDesc("pacer_jobs_ended_total", "Jobs and leases that have ended since the leader was elected.", []string{"outcome"}, nil)
	hostsMetric     = prometheus.NewDesc("pacer_hosts", "Hosts, by state.", []string{"state"}, nil)
	offendersMetric = prometheus.NewDesc("pacer_repeat_offenders", "Hosts that fail far more often than the fleet.", nil, nil)
	capacityMetric  = prometheus.NewDesc("pacer_capacity_cpus", "The CPU that ready hosts have for sale.", nil, nil)
	reservedMetric  = prometheus.NewDesc("pacer_reserved_cpus", "The part of that which is reserved now.", nil, nil)
)

// endedSince adds up every tenant's usage from the day of a time on.
func endedSince(view *state.View, t time.Time) (all state.Day) {
	for day := range view.Days.From(t.Format(time.DateOnly)) {
		all.Add(day)
	}
	return all
}

// Collect reports on the whole cluster, as a prometheus.Collector does.
func (l *Leader) Collect(out chan<- prometheus.Metric) {
	l.metrics.decisions.Collect(out)
	l.metrics.deciding.Collect(out)
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	p := l.Present(access.As(context.Background(), state.Token{Role: api.RoleOperator}))
	o := p.Overview("", 0, 0)
	for standing, n := range map[string]int{"at_risk": o.AtRisk, "running": o.Running, "queued": o.Queued} {
		gauge(jobsMetric, float64(n), standing)
	}
	is, was := endedSince(p.View, l.metrics.began), l.metrics.endedBefore
	onTime, late, failed := is.OnTime-was.OnTime, is.Late-was.Late, is.Failed-was.Failed
	for outcome, n := range map[string]int{"on_time": onTime, "late": late, "failed": failed, "other": is.Jobs - was.Jobs - onTime - late - failed} {
		out <- prometheus.MustNewConstMetric(endedMetric, prometheus.CounterValue, float64(max(0, n)), outcome)
	}

	states := map[api.HostState]int{api.HostReady: 0, api.HostFaulty: 0, api.HostUnknown: 0, api.HostLost: 0, api.HostDraining: 0, api.HostDrained: 0}
	var capacity, reserved api.Rate
	var offenders float64
	for _, h := range p.Hosts() {
		states[h.State]++
		if h.State == api.HostReady {
			capacity, reserved = capacity+h.Capacity, reserved+h.Reserved
		}
		if h.Reliability.Offender {
			offenders++
		}
	}
	for s, n := range states {
		gauge(hostsMetric, float64(n), string(s))
	}
	gauge(offendersMetric, offenders)
	gauge(capacityMetric, float64(capacity))
	gauge(reservedMetric, float64(reserved))
}
