package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/liveness"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
)

// TestScripts plays the scenarios in testdata. Each command is followed by what the scheduler decided.
// The clock starts at 00:00:00, and a host is lost after 30 s of silence. With -rewrite the test records
// what it sees, and the diff is then there to be reviewed.
//
//	join HOST [cpus=2] [benchmark=] ...  a host joins, and reports once a second from then on
//	silence HOST, hear HOST              it stops reporting, or starts again
//	drain HOST, remove HOST [force]      the operator's commands
//	withdraw HOST                        it agrees to give up what it has been asked to
//	quota [work=] [memory=] [queued=]    of the one tenant
//	submit JOB [deadline=] [work=] ...   any lines below it are stages
//	lease NAME rate= for=
//	extend JOB deadline=, cancel JOB, end LEASE
//	start ATTEMPT [cpu=]                 its host reports that its program is running, and has used so much
//	finish ATTEMPT [outcome=] [cpu=] ... its host hands in a result
//	wait DURATION
//	elect                                a new leader takes over, and has heard from nobody
//	attempts JOB                         lists them
//
// An ATTEMPT is a task's latest, or with #N that one.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		r := newRig()
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			r.run(t, command{t, d.Cmd, d.CmdArgs}, d.Input)
			r.fireTimers()
			return cmp.Or(r.story.take(), "nothing changes")
		})
	})
}

func (r *rig) run(t *testing.T, c command, body string) {
	host, job := api.HostID(c.subject()), api.JobID(c.subject())
	switch c.verb {
	case "join":
		cpus := c.count("cpus", 2)
		r.join(host, api.Machine{CPUs: cpus, Memory: cmp.Or(c.size("memory"), 4*api.GiB), Benchmark: float64(c.count("benchmark", 0))})
	case "silence":
		r.hosts[host].silent = true
	case "hear":
		r.hosts[host].silent = false
		r.report(host, nil)
	case "drain":
		decide(r, Drain{Name: host})
	case "remove":
		decide(r, RemoveHost{Name: host, Force: c.has("force")})
	case "withdraw":
		r.withdraw(host)
	case "quota":
		decide(r, SetTenant{Name: api.DefaultTenant, Quota: api.Share{Work: c.cpu("work"), Memory: c.size("memory"), Queued: c.count("queued", 0)}})
	case "submit":
		r.submit(c.submission(), c.spec(r.now, body))
	case "lease":
		spec := api.LeaseSpec{Terms: api.Terms{Rate: api.Rate(c.count("rate", 1))}, End: r.now.Add(c.duration("for"))}
		r.story.verdict(decide(r, CreateLease{Submission: c.submission(), Spec: spec}))
	case "extend":
		r.story.verdict(decide(r, Extend{Job: job, Deadline: r.now.Add(c.duration("deadline"))}))
	case "cancel":
		decide(r, Cancel{job})
	case "end":
		decide(r, EndLease{job})
	case "start":
		r.start(r.attempt(t, c.subject()), c.cpu("cpu"))
	case "finish":
		usage := api.Usage{CPUTime: c.cpu("cpu"), Span: api.Seconds(c.duration("span").Seconds())}
		r.finish(r.attempt(t, c.subject()), model.Outcome(cmp.Or(c.text("outcome"), "succeeded")), usage)
	case "wait":
		r.wait(parse(t, time.ParseDuration, c.subject()))
	case "elect":
		r.elect(r.scheduler.Freeze())
	case "attempts":
		for _, a := range r.scheduler.Current().AttemptsOf(job) {
			r.story.record(a)
		}
	default:
		t.Fatalf("there is no command %q", c.verb)
	}
}

// command is one line of a script.
type command struct {
	t    *testing.T
	verb string
	args []datadriven.CmdArg
}

func (c command) subject() string {
	if len(c.args) == 0 {
		return ""
	}
	return c.args[0].Key
}

func (c command) has(key string) bool {
	return slices.ContainsFunc(c.args, func(arg datadriven.CmdArg) bool { return arg.Key == key })
}

func (c command) text(key string) string {
	for _, arg := range c.args {
		if arg.Key == key {
			return strings.Join(arg.Vals, " ")
		}
	}
	return ""
}

func (c command) count(key string, otherwise int) int {
	return parse(c.t, strconv.Atoi, cmp.Or(c.text(key), strconv.Itoa(otherwise)))
}

func (c command) duration(key string) time.Duration {
	return parse(c.t, time.ParseDuration, c.text(key))
}

func (c command) size(key string) api.Bytes { return parse(c.t, api.ParseBytes, c.text(key)) }

func (c command) cpu(key string) api.CPUTime { return api.Rate(1).For(c.duration(key)) }

func parse[T any](t *testing.T, read func(string) (T, error), text string) T {
	if text == "" {
		return *new(T)
	}
	value, err := read(text)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func (c command) submission() model.Submission {
	return model.Submission{ID: api.JobID(c.subject()), Tenant: api.DefaultTenant, Key: c.text("key"), Hash: fmt.Sprint(c.args[1:])}
}

func (c command) spec(now time.Time, stages string) api.JobSpec {
	spec := api.JobSpec{
		Name: c.text("name"), Duration: api.Seconds(c.duration("duration").Seconds()), Memory: c.size("memory"), Retries: new(c.count("retries", 1)),
		OnLate: api.OnLate(c.text("on-late")), OnFail: api.OnFail(c.text("on-fail")),
	}
	if c.has("deadline") {
		spec.Deadline = now.Add(c.duration("deadline"))
	}
	for line := range strings.Lines(stages) {
		name, args, err := datadriven.ParseLine(line)
		if err != nil {
			c.t.Fatal(err)
		}
		stage := command{c.t, name, args}
		spec.Stages = append(spec.Stages, api.Stage{
			Name: name, Command: []string{name}, Tasks: stage.count("tasks", 1), Work: stage.cpu("work"), After: strings.Fields(stage.text("after")),
		})
	}
	if len(spec.Stages) == 0 {
		spec.Command, spec.Work = []string{cmp.Or(c.text("program"), c.subject())}, c.cpu("work")
	}
	return spec
}

// rig drives a scheduler as a leader would, for hosts that do only what the script says.
type rig struct {
	now       time.Time
	scheduler *Scheduler
	detector  *liveness.Detector
	hosts     map[api.HostID]*scriptedHost
	order     []api.HostID
	story     story
}

type scriptedHost struct {
	machine api.Machine
	guests  []liveness.Guest
	silent  bool
}

const lostAfter = 30 * time.Second

func newRig() *rig {
	r := &rig{now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), hosts: map[api.HostID]*scriptedHost{}, story: story{state: state.New()}}
	r.elect(state.New().Freeze())
	r.checkSilences()
	return r
}

func (r *rig) elect(view *state.View) {
	r.scheduler = New(r.now, view, Config{LostAfter: lostAfter, NoBroker: true})
	r.detector = liveness.NewDetector(r.now, lostAfter)
}

func decide[Answer any](r *rig, event Event[Answer]) Answer {
	answer, output, err := Step(r.now, r.scheduler, state.Token{}, event)
	if err != nil {
		r.story.say("error: %v", err)
	}
	r.story.tell(output.Ops)
	return answer
}

func (r *rig) fireTimers() {
	for {
		timer, due := r.scheduler.Due(r.now)
		if !due {
			return
		}
		decide(r, timer)
	}
}

func (r *rig) checkSilences() { decide(r, Silences(r.detector.Check(r.now, r.scheduler.Current()))) }

func (r *rig) wait(d time.Duration) {
	for range int(d.Seconds()) {
		r.now = r.now.Add(time.Second)
		r.story.clock = r.now
		for _, id := range r.order {
			if !r.hosts[id].silent {
				r.report(id, nil)
			}
		}
		r.checkSilences()
		r.fireTimers()
	}
	r.story.clock = time.Time{}
}

func (r *rig) join(id api.HostID, machine api.Machine) {
	machine.Name, machine.Capacity = string(id), api.Rate(machine.CPUs)
	r.hosts[id] = &scriptedHost{machine: machine}
	r.order = append(r.order, id)
	decide(r, JoinHost{id})
	r.report(id, nil)
}

func (r *rig) report(id api.HostID, withdrawn map[api.JobID]uint64) {
	host := r.hosts[id]
	heard := &liveness.Heartbeat{At: r.now, Costs: api.Costs{Boot: 1, Staging: api.GiB}, Delivered: host.machine.Capacity, Guests: slices.Clone(host.guests)}
	liveness.SortGuests(heard.Guests)
	r.detector.Hear(id, heard)
	decide(r, Report{Host: id, Machine: host.machine, Heartbeat: heard, Withdrawn: withdrawn})
}

func (r *rig) withdraw(id api.HostID) {
	agreed := map[api.JobID]uint64{}
	for _, a := range r.scheduler.Current().On(id).Attempts {
		agreed[a.ID.Series] = a.Withdrawal
	}
	r.report(id, agreed)
}

func (r *rig) submit(sub model.Submission, spec api.JobSpec) {
	unknown := func(*model.Job, int, int) (api.Prediction, error) { return api.Prediction{}, api.ErrUnavailable }
	draft, err := NewDraft(r.scheduler.Current(), sub, spec, unknown)
	if err != nil {
		r.story.say("error: %v", err)
		return
	}
	r.story.verdict(decide(r, Submit{Draft: draft}))
}

func (r *rig) attempt(t *testing.T, name string) *model.Attempt {
	series, number, _ := strings.Cut(name, "#")
	all := r.scheduler.Current().Attempts.Get(api.JobID(series))
	if len(all) == 0 {
		t.Fatalf("there is no attempt at %s", series)
	}
	return all[cmp.Or(parse(t, strconv.Atoi, number), len(all))-1]
}

func (r *rig) start(a *model.Attempt, used api.CPUTime) {
	host := r.hosts[a.Host]
	host.guests = append(host.guests, liveness.Guest{ID: a.ID, Usage: api.Usage{CPUTime: used}, Milestones: model.Milestones{Launched: true, StartedAt: r.now}})
	r.report(a.Host, nil)
}

func (r *rig) finish(a *model.Attempt, outcome model.Outcome, usage api.Usage) {
	host := r.hosts[a.Host]
	host.guests = slices.DeleteFunc(host.guests, func(g liveness.Guest) bool { return g.ID == a.ID })
	end := model.End{Outcome: outcome, Usage: usage}
	switch outcome {
	case model.Succeeded:
		end.Exit = &model.Exit{}
	case model.Failed:
		end.Exit, end.Reason = &model.Exit{Code: 1}, "it exited with 1"
	default:
		end.Reason = "so its host says"
	}
	decide(r, Finish{Host: a.Host, Attempt: a.ID, End: end})
}
