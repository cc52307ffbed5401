package dashboard

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/internal/plot"
)

const (
	rows    = 50      // of a list, on one page
	logTail = 8 << 10 // bytes of each stream
)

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
	return view{"Jobs", struct {
		api.Overview
		Paging paging
	}{o, p.of(o.AtRisk + o.Running + o.Queued + o.Ended)}}, nil
}

type jobView struct {
	api.Job
	Guests []api.Attempt
	Charts []plot.Chart
	Events []api.Event
	Tasks  []api.Job // the first that most need attention
	Logs   []logView
}

type logView struct {
	Stream api.Stream
	Text   string
}

func (d Dashboard) job(ctx context.Context, r *http.Request) (view, error) {
	id, shown := api.JobID(r.PathValue("id")), d.Leader.Present(ctx)
	job, err := shown.Job(id)
	if err != nil || !shown.Caller.Sees(job.Tenant) {
		return view{}, reject.NotFound("job", id)
	}
	v := jobView{Job: job, Charts: jobCharts(job, d.Leader.Traces.Of(id), shown.Now), Events: story(job, shown.EventsOf(id))}
	if job.Stages == nil {
		v.Guests = shown.Attempts(id)
	} else {
		v.Tasks, err = shown.Tasks(id)
		if err != nil {
			return view{}, err
		}
		slices.SortStableFunc(v.Tasks, func(a, b api.Job) int { return urgency(a) - urgency(b) })
		v.Tasks = v.Tasks[:min(rows, len(v.Tasks))]
	}
	for _, stream := range []api.Stream{api.Stdout, api.Stderr} {
		var text []byte
		log, err := d.Leader.Logs().Open(ctx, shown.View, id, 0, stream, -logTail)
		if err == nil {
			text, err = io.ReadAll(io.LimitReader(log, logTail))
			log.Close()
		}
		if err != nil { // the rest of the page is worth having
			text = []byte("(it cannot be read: " + err.Error() + ")")
		}
		if len(text) > 0 {
			v.Logs = append(v.Logs, logView{stream, strings.ToValidUTF8(string(text), "�")})
		}
	}
	return view{job.Title(), v}, nil
}

func urgency(task api.Job) int {
	return slices.Index([]bool{task.Cause != nil || task.State == api.Failed, task.State == api.Running || task.State == api.Starting, true}, true)
}

// story is a job's latest events, with those that its record implies.
func story(job api.Job, events []api.Event) []api.Event {
	events = append(events[max(0, len(events)-rows):], api.Event{At: job.SubmittedAt, Kind: "accepted"})
	if job.StartedAt != nil {
		events = append(events, api.Event{At: *job.StartedAt, Kind: "started"})
	}
	slices.SortStableFunc(events, func(a, b api.Event) int { return a.At.Compare(b.At) })
	return events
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
	return view{"Hosts", struct {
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
	for _, id := range host.Assigned {
		job, err := shown.Job(id)
		if err != nil {
			return view{}, err
		}
		jobs = append(jobs, job)
	}
	outages := shown.Outages(host.ID)
	slices.Reverse(outages)
	return view{host.Name, struct {
		api.Host
		Charts  []plot.Chart
		Jobs    []api.Job
		Outages []api.Outage
	}{host, hostCharts(host, shown.Bookings(host.ID), shown.Now), jobs, outages[:min(rows, len(outages))]}}, nil
}

func (d Dashboard) cluster(ctx context.Context, _ *http.Request) (view, error) {
	status, hosts := d.Status(ctx), map[api.HostState]int{}
	if d.Leader != nil {
		for _, h := range d.Leader.Present(ctx).Hosts() {
			hosts[h.State]++
		}
	}
	return view{"Cluster", struct {
		api.Cluster
		Led   bool
		Hosts map[api.HostState]int
	}{status, d.Leader != nil, hosts}}, nil
}
