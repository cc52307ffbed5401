package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/plot"
)

// rows is how many of a list are on one page.
const rows = 50

// paging is where a page is in a list that may be filtered.
type paging struct {
	Text           string
	Offset         int
	Previous, Next int // offsets; negative if there is none
}

func pagingOf(r *http.Request) paging {
	offset, _ := strconv.Atoi(r.FormValue("offset")) // anything else is the first page
	offset = min(max(0, offset), api.MaxOverview)
	return paging{Text: strings.TrimSpace(r.FormValue("q")), Offset: offset, Previous: offset - rows, Next: -1}
}

func (p paging) of(total int) paging {
	if next := p.Offset + rows; next < min(total, api.MaxOverview) {
		p.Next = next
	}
	return p
}

func (d Dashboard) jobs(ctx context.Context, r *http.Request) (view, error) {
	p := pagingOf(r)
	o := d.Leader.Present(ctx).Overview(p.Text, p.Offset, rows)
	return view{"jobs", "Jobs", struct {
		api.Overview
		Paging paging
	}{o, p.of(o.AtRisk + o.Running + o.Queued + o.Ended)}}, nil
}

func (d Dashboard) hosts(ctx context.Context, r *http.Request) (view, error) {
	p := pagingOf(r)
	hosts := slices.DeleteFunc(d.Leader.Present(ctx).Hosts(), func(h api.Host) bool {
		return !strings.Contains(strings.ToLower(string(h.ID)+" "+h.Name), strings.ToLower(p.Text))
	})
	trouble := func(h api.Host) int {
		return slices.Index([]bool{h.State != api.HostReady, h.Reliability.Offender, true}, true)
	}
	slices.SortFunc(hosts, func(a, b api.Host) int {
		return cmp.Or(trouble(a)-trouble(b), strings.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return view{"hosts", "Hosts", struct {
		Hosts  []api.Host
		Paging paging
	}{hosts[min(p.Offset, len(hosts)):min(p.Offset+rows, len(hosts))], p.of(len(hosts))}}, nil
}

func (d Dashboard) host(ctx context.Context, r *http.Request) (view, error) {
	shown := d.Leader.Present(ctx)
	host, err := shown.HostNamed(api.HostID(r.PathValue("host")))
	if err != nil {
		return view{}, err
	}
	var jobs []api.Job
	var leases []api.Lease
	for _, id := range host.Assigned {
		if lease, err := shown.Lease(id); err == nil {
			leases = append(leases, lease)
			continue
		}
		job, err := shown.Job(id)
		if err != nil {
			return view{}, err
		}
		jobs = append(jobs, job)
	}
	outages := shown.Outages(host.ID)
	slices.Reverse(outages)
	return view{"host", host.Name, struct {
		api.Host
		Charts  []plot.Chart
		Jobs    []api.Job
		Leases  []api.Lease
		Outages []api.Outage
	}{host, hostCharts(host, shown.Bookings(host.ID), shown.Now), jobs, leases, outages[:min(rows, len(outages))]}}, nil
}

func (d Dashboard) cluster(ctx context.Context, _ *http.Request) (view, error) {
	status, hosts := d.Status(ctx), map[api.HostState]int{}
	if d.Leader != nil {
		for _, h := range d.Leader.Present(ctx).Hosts() {
			hosts[h.State]++
		}
	}
	return view{"cluster", "Cluster", struct {
		api.Cluster
		Led   bool
		Hosts map[api.HostState]int
	}{status, d.Leader != nil, hosts}}, nil
}
