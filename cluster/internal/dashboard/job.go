package dashboard

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/present"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/internal/plot"
)

type jobView struct {
	api.Job
	hostNames
	Lease   api.Lease // if that is what it is
	Guests  []api.Attempt
	Retried int // of the tasks of a job that has stages
	Charts  []plot.Chart
	Events  []api.Event
	Tasks   []api.Job // the first that most need attention
	Failed  *api.Job  // the first of those that has
	Logs    []logView
}

// hostNames lets a page show hosts as their operator knows them.
type hostNames struct{ shown present.Presenter }

// HostName is the ID of a host that has no name.
func (n hostNames) HostName(id api.HostID) string {
	return cmp.Or(n.shown.View.Hosts.Get(id).Machine.Name, string(id))
}

// Origin is [api.Attempt.Origin] with a host's name.
func (n hostNames) Origin(a api.Attempt) string {
	a.MovedFrom = api.HostID(n.HostName(a.MovedFrom))
	return a.Origin()
}

func (d Dashboard) job(ctx context.Context, r *http.Request) (view, error) {
	id, shown := api.JobID(r.PathValue("id")), d.Leader.Present(ctx)
	job, err := shown.Job(id)
	if err != nil || !shown.Caller.Sees(job.Tenant) {
		return view{}, reject.NotFound("job", id)
	}
	v := jobView{Job: job, hostNames: hostNames{shown}, Guests: shown.Attempts(id), Events: story(job, shown.EventsOf(id))}
	if lease, err := shown.Lease(id); err == nil {
		v.Lease = lease
		return view{"lease", "Lease " + cmp.Or(job.Name, string(id)), v}, nil
	}
	v.Charts, v.Logs = jobCharts(job, d.Leader.Traces.Of(id), shown.Now), d.logsOf(ctx, shown, id)
	if job.Stages != nil {
		err = v.addTasks(shown)
	}
	title := job.FullTitle()
	if job.Name == "" { // a command may fill a page, and is given below
		title = job.Title()
	}
	return view{"job", title, v}, err
}

// addTasks shows a job's tasks in place of its attempts.
func (v *jobView) addTasks(shown present.Presenter) (err error) {
	for _, a := range v.Guests {
		if a.Number > 1 && a.MovedFrom == "" {
			v.Retried++
		}
	}
	v.Guests = nil
	v.Tasks, err = shown.Tasks(v.ID)
	slices.SortStableFunc(v.Tasks, func(a, b api.Job) int { return urgency(a) - urgency(b) })
	v.Tasks = v.Tasks[:min(rows, len(v.Tasks))]
	if len(v.Tasks) > 0 && failed(v.Job) && failed(v.Tasks[0]) {
		v.Failed = &v.Tasks[0]
	}
	return err
}

func failed(job api.Job) bool { return job.State == api.Failed || job.State == api.Lost }

func urgency(task api.Job) int {
	return slices.Index([]bool{failed(task), task.Cause != nil, task.State == api.Running || task.State == api.Starting, true}, true)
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

// logTail is how many bytes of each stream are shown.
const logTail = 32 << 10

type logView struct {
	Stream api.Stream
	Text   string
	Cut    bool // there is more before it
}

func (d Dashboard) logsOf(ctx context.Context, shown present.Presenter, id api.JobID) (logs []logView) {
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
			logs = append(logs, logView{stream, readable(string(text), len(text) == logTail), len(text) == logTail})
		}
	}
	return logs
}

var (
	// terminalCodes are colours, movements of the cursor and titles.
	terminalCodes = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[ -/]*[0-~])`)
	// overwritten is what a progress bar has drawn over.
	overwritten = regexp.MustCompile(`(?m)^.*\r([^\r\n])`)
)

// readable returns the end of a log much as a terminal would leave it. If its start is cut off, it begins with a whole line.
func readable(text string, cut bool) string {
	if _, rest, _ := strings.Cut(text, "\n"); cut && rest != "" {
		text = rest
	}
	return overwritten.ReplaceAllString(terminalCodes.ReplaceAllString(strings.ToValidUTF8(text, "\ufffd"), ""), "$1")
}
