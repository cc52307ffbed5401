// record.sh copies this file into the release that stored format 3, and runs it there. It plays
// tenants and hosts against that release's server, and saves what the server stored and answered.

package clustertest

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

const month = 30 * 24 * time.Hour

// recording is a fixture's recording.json. cluster/upgrade_test.go reads it.
type recording struct {
	At      time.Time
	Tokens  map[string]string // secrets, by name
	Reports map[api.HostID]agentapi.Report
	Keyed   []keyed
	Plans   []plan
	Answers []answer
}

type keyed struct {
	Key  string
	ID   api.JobID
	Spec api.JobSpec
}

type plan struct {
	Spec       api.JobSpec
	Prediction *api.Prediction
}

type answer struct {
	Token, Path string
	Status      int
	Body        string
}

type recorder struct {
	*Cluster
	recording
	process *exec.Cmd
	hosts   []*Host
}

func TestRecord(t *testing.T) {
	r := &recorder{Cluster: &Cluster{Dir: t.TempDir(), t: t}}
	r.start("--lost-after", "10s", "--retention", "1m")
	t.Cleanup(func() { r.stop(syscall.SIGKILL) })
	r.forgetAJobAndLoseAHost()
	r.stop(syscall.SIGKILL)

	r.start()
	r.addTenants()
	r.importHistory()
	r.endJobs()
	r.endStagedJobs()
	r.drainAndRemoveHosts()
	r.bookLeases()
	r.leaveJobsUnfinished()
	r.save("killed", syscall.SIGKILL)

	r.start()
	r.save("stopped", syscall.SIGTERM)

	r.start()
	r.goOnAfterASnapshot()
	r.save("killed-after-snapshot", syscall.SIGKILL)
	r.start()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func serve(dir string, flags ...string) *exec.Cmd {
	server := exec.Command(os.Getenv("PACER"), append([]string{"server", "--json", "--data-dir", dir}, flags...)...)
	server.Stderr = os.Stderr
	stdout := must(server.StdoutPipe())
	must(0, server.Start())
	must(0, json.NewDecoder(stdout).Decode(&struct{}{}))
	return server
}

func (r *recorder) start(flags ...string) {
	r.process = serve(r.Dir, append(flags, "--listen", r.listen())...)
	r.Config = must(api.LoadConfig(filepath.Join(r.Dir, "client.yaml")))
	r.JoinToken = strings.TrimSpace(string(must(os.ReadFile(filepath.Join(r.Dir, "join-token")))))
	r.Client = Connect(r.t, r.Config)
	for _, h := range r.hosts {
		h.say(func(*agentapi.Report) {})
	}
}

func (r *recorder) listen() string {
	if r.Config.Addresses == nil {
		return "127.0.0.1:0"
	}
	return r.Config.Addresses[0]
}

func (r *recorder) stop(signal syscall.Signal) {
	must(0, r.process.Process.Signal(signal))
	_ = r.process.Wait() // it may have been killed
}

func (r *recorder) as(token string) *api.Client {
	config := r.Config
	config.Token = r.recording.Tokens[token]
	return Connect(r.t, config)
}

func (r *recorder) addHost() *Host {
	r.hosts = append(r.hosts, r.AddHost())
	return r.hosts[len(r.hosts)-1]
}

func (r *recorder) abandon(h *Host) {
	h.FallSilent()
	r.hosts = slices.DeleteFunc(r.hosts, func(other *Host) bool { return other == h })
}

// guest is an attempt on its host.
type guest struct {
	agentapi.Assignment
	host *Host
}

// run waits until a job or a task is given to a host, which then reports it as running.
func (r *recorder) run(id api.JobID) (g guest) {
	r.t.Helper()
	Until(r.t, string(id)+" is assigned", func() bool {
		for _, h := range r.hosts {
			for _, a := range h.Assigned() {
				if a.Job == id {
					g = guest{a, h}
				}
			}
		}
		return g.host != nil
	})
	g.tell(Running(g.Assignment))
	return g
}

// tell replaces what its host reports of g.
func (g guest) tell(status ...agentapi.AttemptStatus) {
	g.host.say(func(r *agentapi.Report) {
		r.Attempts = append(slices.DeleteFunc(r.Attempts, func(s agentapi.AttemptStatus) bool { return s.Job == g.Job }), status...)
	})
}

func (g guest) file(name, text string) api.File {
	return api.File{Name: name, Blob: must(g.host.Store(g.host.t.Context(), g.Job, Body(text)))}
}

func (g guest) end(result agentapi.Result, outputs ...string) {
	for _, name := range outputs {
		result.Outputs = append(result.Outputs, g.file(name, name+" of "+g.String()))
	}
	result.Logs = map[api.Stream]api.Blob{api.Stdout: g.file("", "stdout of "+g.String()).Blob, api.Stderr: g.file("", "stderr of "+g.String()).Blob}
	result.StartedAt, result.Usage = time.Now().UTC(), api.Usage{CPUTime: 2, Waited: 0.5, Progress: 0.75}
	result.Boot = Boot
	g.host.End(g.Assignment, result)
	g.tell()
}

func (g guest) exit(code int, outputs ...string) {
	result := agentapi.Result{Ending: agentapi.Exited, ExitCode: code}
	if code != 0 {
		result.Reason = fmt.Sprint("exit status ", code)
	}
	g.end(result, outputs...)
}

func (g guest) vanish() {
	g.end(agentapi.Result{Ending: agentapi.Vanished, Reason: "its guest was destroyed"})
}

func due(name string, in time.Duration, work api.CPUTime) api.JobSpec {
	return api.JobSpec{Name: name, Command: []string{name}, Deadline: time.Now().Add(in).UTC(), Work: work}
}

func mapReduce(name string) api.JobSpec {
	spec := due(name, month, 10)
	spec.Stages = []api.Stage{
		{Name: "map", Tasks: 2, Outputs: []string{"parts"}},
		{Name: "reduce", Tasks: 2, After: []string{"map"}, Outputs: []string{"sum"}},
		{Name: "check", Tasks: 2, Follows: []string{"reduce"}, Outputs: []string{"verdict"}, Image: "tools"},
	}
	return spec
}

func task(job api.JobID, n int) api.JobID { return api.JobID(fmt.Sprint(job, ".", n)) }

func (r *recorder) acceptOnce(spec api.JobSpec) api.JobID {
	id := must(r.Submit(r.t.Context(), "key of "+spec.Name, spec)).Job.ID
	r.Keyed = append(r.Keyed, keyed{"key of " + spec.Name, id, spec})
	return id
}

func (r *recorder) forgetAJobAndLoseAHost() {
	lost := r.addHost()
	r.run(r.Accept(due("forgotten", month, 10)).ID).exit(0)
	time.Sleep(time.Minute)
	Until(r.t, "the job is forgotten", func() bool { return len(r.List()) == 0 })
	id := r.Accept(due("outlived-its-host", month, 10)).ID
	r.run(id)
	r.abandon(lost)
	r.addHost()
	r.addHost()
	Until(r.t, "the job has another host", func() bool { return !slices.Contains([]api.HostID{"", lost.ID}, r.Show(id).Host) })
	r.run(id)
}

func (r *recorder) addTenants() {
	ctx := r.t.Context()
	r.recording.Tokens = map[string]string{"operator": r.Config.Token}
	must(r.SetTenant(ctx, "ann", api.Share{Work: 5000, Memory: 4 * api.GiB, Queued: 20}))
	must(r.SetTenant(ctx, "bob", api.Share{}))
	for _, grant := range []api.Grant{
		{Name: "ann", Role: api.RoleTenant, Tenant: "ann", ExpiresAt: time.Now().Add(month)},
		{Name: "reader", Role: api.RoleReadOnly, Tenant: "ann"},
		{Name: "revoked", Role: api.RoleTenant, Tenant: "ann"},
		{Name: "removed", Role: api.RoleTenant, Tenant: "bob"},
	} {
		token := must(r.CreateToken(ctx, grant))
		r.recording.Tokens[grant.Name] = token.Secret
		if grant.Name == "revoked" {
			must(r.RevokeToken(ctx, token.ID))
		}
	}
	for _, client := range []*api.Client{r.Client, r.as("ann"), r.as("removed")} {
		for _, name := range []string{"tools", "unwanted"} {
			must(client.ImportImage(ctx, name, api.Root{Format: api.Squashfs, Blob: store(r.t, client, name), Config: api.ImageConfig{Cmd: []string{"sh"}}}))
		}
		must(client.RemoveImage(ctx, "unwanted"))
		spec := due("in-an-image", month, 10)
		spec.Image, spec.Outputs = "tools", []string{"result"}
		r.run(must(client.Submit(ctx, "", spec)).Job.ID).exit(0, "result")
	}
	must(r.RemoveTenant(ctx, "bob"))
	must(r.as("ann").Submit(ctx, "", due("within-a-quota", month, 4000)))
}

func (r *recorder) importHistory() {
	var log api.History
	for i := range 30 {
		at := time.Now().AddDate(0, 0, i-40)
		log.Runs = append(log.Runs, api.Run{
			ID: fmt.Sprint(i), Tenant: api.DefaultTenant, Kind: "imported", CPUs: 1, SubmittedAt: at, EndedAt: at.Add(time.Hour), Wall: 3600, CPUTime: api.CPUTime(100 + i),
		})
	}
	for day := range 8 {
		down := time.Now().AddDate(0, 0, -2*day-1)
		log.Outages = append(log.Outages, api.Outage{Host: "HOST-2", Down: down, Up: down.Add(time.Hour)})
	}
	must(r.ImportHistory(r.t.Context(), log))
}

func (r *recorder) endJobs() {
	ctx := r.t.Context()
	spec := due("succeeded", month, 0)
	spec.Env, spec.Inputs, spec.Outputs = map[string]string{"MODE": "fast"}, []api.File{r.File("in/data", "an input")}, []string{"a", "b"}
	r.run(r.acceptOnce(spec)).exit(0, "a", "b")
	r.Plans = append(r.Plans, plan{Spec: spec}, plan{Spec: due("never-run", month, 0)})

	r.run(r.Accept(api.JobSpec{Name: "best-effort", Command: []string{"true"}}).ID).exit(0)
	r.run(r.Accept(due("failed", month, 10)).ID).exit(3)
	r.run(r.Accept(due("out-of-memory", month, 10)).ID).end(agentapi.Result{Ending: agentapi.Exited, ExitCode: 137, Signal: "SIGKILL", OutOfMemory: true, Reason: "out of memory"})
	r.run(r.Accept(due("output-missing", month, 10)).ID).end(agentapi.Result{Ending: agentapi.Exited, Incomplete: true, Reason: "an output is missing"})
	r.run(r.Accept(due("stopped", month, 10)).ID).end(agentapi.Result{Ending: agentapi.Stopped, Reason: "it was killed"})
	must(r.Cancel(ctx, r.Accept(due("cancelled-queued", month, 10)).ID))

	cancelled := r.run(r.Accept(due("cancelled-running", month, 10)).ID)
	cancelled.host.Print(cancelled.Assignment, api.Stdout, 0, "cut short")
	must(r.Cancel(ctx, cancelled.Job))
	cancelled.tell()

	spec = due("retried", month, 10)
	spec.OnFail, spec.Retries = api.OnFailRetry, new(2)
	id := r.Accept(spec).ID
	r.run(id).exit(1)
	r.run(id).vanish()
	r.run(id).exit(0)

	id = r.Accept(due("lost", month, 10)).ID
	r.run(id).vanish()
	r.run(id).vanish()

	late, failedLate := r.run(r.Accept(due("late", 4*time.Second, 0.01)).ID), r.run(r.Accept(due("failed-late", 4*time.Second, 0.01)).ID)
	time.Sleep(6 * time.Second)
	late.exit(0)
	failedLate.exit(1)
}

func (r *recorder) endStagedJobs() {
	spec := mapReduce("staged-succeeded")
	spec.Work = 0 // so that its next run is predicted from this one
	id := r.acceptOnce(spec)
	for n, output := range []string{"parts/0", "parts/1", "sum", "sum", "verdict", "verdict"} {
		r.run(task(id, n)).exit(0, output)
	}

	id = r.Accept(mapReduce("staged-failed")).ID
	sibling := r.run(task(id, 1))
	r.run(task(id, 0)).exit(4)
	sibling.tell()

	id = r.Accept(mapReduce("staged-cancelled")).ID
	r.run(task(id, 0)).exit(0, "parts/0")
	must(r.Cancel(r.t.Context(), id))

	spec = due("backed-up", 5*time.Minute, 30)
	spec.Tasks, spec.Outputs = 2, []string{"out"}
	id = r.Accept(spec).ID
	straggler := r.run(task(id, 0))
	r.run(task(id, 1)).exit(0, "out")
	status := Running(straggler.Assignment)
	status.Usage, status.Rate = api.Usage{CPUTime: 30, Progress: 0.05}, 1
	straggler.tell(status)
	r.run(task(id, 0)+"b").exit(0, "out")
	straggler.tell()
}

func (r *recorder) drainAndRemoveHosts() {
	ctx, others := r.t.Context(), slices.Clone(r.hosts)
	leaving := r.addHost()
	for _, h := range others {
		must(r.DrainHost(ctx, h.ID))
	}
	spec := due("lost-with-its-host", month, 10)
	spec.Retries = new(0)
	r.run(r.Accept(spec).ID)
	moved := r.Accept(due("moved", month, 10)).ID
	for _, h := range others {
		must(r.ResumeHost(ctx, h.ID))
	}
	must(r.DrainHost(ctx, leaving.ID))
	Until(r.t, "the job has moved", func() bool {
		for _, a := range leaving.Assigned() {
			if a.Recall != 0 {
				leaving.Yield(a)
			}
		}
		return r.Show(moved).Host != leaving.ID
	})
	r.abandon(leaving)
	must(r.RemoveHost(ctx, leaving.ID, true))
}

func (r *recorder) bookLeases() {
	ctx := r.t.Context()
	book := func(name string, start time.Time) api.JobID {
		spec := api.LeaseSpec{Name: name, Terms: api.Terms{Start: start, Rate: 0.25}, End: time.Now().Add(month), Image: "tools"}
		return must(r.CreateLease(ctx, "", spec)).Lease.ID
	}
	ended := r.run(book("lease-ended", time.Time{}))
	must(r.EndLease(ctx, ended.Job))
	ended.exit(0)
	must(r.EndLease(ctx, book("lease-cancelled", time.Now().Add(month/2))))
	book("lease-booked", time.Now().Add(month/2))
	id := book("lease-running", time.Time{})
	r.run(id).vanish()
	r.run(id)
}

func (r *recorder) leaveJobsUnfinished() {
	spec := due("running", month, 600)
	spec.Inputs = []api.File{r.File("data", "another input")}
	running := r.run(r.acceptOnce(spec))
	running.host.Print(running.Assignment, api.Stdout, 0, "so far")
	must(r.Extend(r.t.Context(), running.Job, time.Now().Add(2*month)))

	spec = due("queued", month, 600)
	spec.Finish = api.FinishAt
	r.Accept(spec)
	r.Accept(api.JobSpec{Name: "queued-best-effort", Command: []string{"true"}})

	retrying := r.Accept(due("retrying", month, 10)).ID
	r.run(retrying).vanish()

	id := r.Accept(mapReduce("staged-half-done")).ID
	r.run(task(id, 0)).exit(0, "parts/0")
	r.run(task(id, 1)).exit(0, "parts/1")
	r.run(task(id, 2)).vanish()
	r.run(task(id, 2))
}

func (r *recorder) goOnAfterASnapshot() {
	named := func(name string) api.JobID {
		jobs := r.List()
		return jobs[slices.IndexFunc(jobs, func(job api.Job) bool { return job.Name == name })].ID
	}
	r.run(named("retrying")).exit(0)
	r.run(task(named("staged-half-done"), 3)).exit(0, "sum")
	must(r.Cancel(r.t.Context(), named("moved")))
	r.acceptOnce(due("after-the-snapshot", month, 10))
	must(r.SetTenant(r.t.Context(), "bob", api.Share{Queued: 1}))
}

// save stops the server, and packs its data directory with what a server answers that has just been started
// on a copy. No host reports to that one, so its answers rest on what is stored and on nothing else.
func (r *recorder) save(name string, signal syscall.Signal) {
	for i, p := range r.Plans {
		r.Plans[i].Prediction = must(r.Plan(r.t.Context(), p.Spec)).Prediction
	}
	r.Reports = map[api.HostID]agentapi.Report{}
	for _, h := range r.hosts {
		h.FallSilent()
		r.Reports[h.ID] = h.report
	}
	r.stop(signal)
	r.At = time.Now().UTC()

	fixture, spare := r.t.TempDir(), r.t.TempDir()
	must(0, os.CopyFS(filepath.Join(fixture, "data"), os.DirFS(r.Dir)))
	must(0, os.CopyFS(spare, os.DirFS(r.Dir)))
	r.process = serve(spare, "--listen", r.listen())
	r.Client = Connect(r.t, r.Config)
	r.askEverything()
	var snapshot bytes.Buffer
	must(r.Snapshot(r.t.Context(), &snapshot))
	r.stop(syscall.SIGKILL)

	must(0, os.WriteFile(filepath.Join(fixture, "snapshot.gz"), snapshot.Bytes(), 0o600))
	must(0, os.WriteFile(filepath.Join(fixture, "recording.json"), must(json.MarshalIndent(r.recording, "", "\t")), 0o600))
	file := must(os.Create(filepath.Join(os.Getenv("FIXTURES"), name+".zip")))
	archive := zip.NewWriter(file)
	must(0, errors.Join(archive.AddFS(os.DirFS(fixture)), archive.Close(), file.Close()))
}

func (r *recorder) askEverything() {
	ctx := r.t.Context()
	r.Answers = nil
	for _, token := range []string{"operator", "ann", "reader", "revoked", "removed"} {
		for _, list := range []string{"jobs", "leases", "images", "tenants", "tokens", "audit", "events", "usage", "hosts"} {
			r.ask(token, "/v1/"+list)
		}
	}
	for _, lease := range must(r.Leases(ctx)) {
		r.ask("operator", "/v1/jobs/"+string(lease.ID))
	}
	for _, job := range r.List() {
		parts := []api.Job{job}
		if job.Stages != nil {
			r.ask("operator", fmt.Sprintf("/v1/jobs/%s/tasks", job.ID))
			parts = append(parts, must(r.Tasks(ctx, job.ID))...)
		}
		for _, part := range parts {
			r.ask("operator", fmt.Sprintf("/v1/jobs/%s/logs/stderr", part.ID))
			for attempt := 1; attempt <= part.Attempts && part.Stages == nil; attempt++ {
				r.ask("operator", fmt.Sprintf("/v1/jobs/%s/logs/stdout?attempt=%d", part.ID, attempt))
			}
			for _, output := range part.Outputs {
				r.ask("operator", fmt.Sprintf("/v1/jobs/%s/outputs/%s", part.ID, output.Digest))
			}
		}
	}
}

func (r *recorder) ask(token, path string) {
	a := answer{Token: token, Path: path, Status: http.StatusOK}
	body, err := r.as(token).Do(r.t.Context(), api.Request{Method: http.MethodGet, Path: path})
	if rejection, rejected := errors.AsType[*api.Error](err); rejected {
		a.Status = rejection.Status
	} else {
		a.Body = string(must(io.ReadAll(must(body, err))))
		body.Close()
	}
	r.Answers = append(r.Answers, a)
}
