package cluster_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func mapReduce() api.JobSpec {
	spec := due(time.Hour, 10)
	spec.Stages = []api.Stage{
		{Name: "reduce", Tasks: 2, After: []string{"map"}, Outputs: []string{"sum"}},
		{Name: "map", Tasks: 2, Outputs: []string{"parts"}},
	}
	return spec
}

func copies(n int, in time.Duration, work api.CPUTime) api.JobSpec {
	spec := due(in, work)
	spec.Tasks = n
	return spec
}

func tasksOf(t *testing.T, c *clustertest.Cluster, id api.JobID) []api.Job {
	t.Helper()
	tasks, err := c.Tasks(t.Context(), id)
	check(t, err)
	return tasks
}

func namesOf(files []api.File) (names string) {
	for _, f := range files {
		names += f.Name + " "
	}
	return names
}

func TestOutputsArePartitionedAndAJobOutlivesARestartBetweenStages(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	id := c.Accept(mapReduce()).ID
	for range 2 {
		a := host.Next()
		if a.Spec.Env["PACER_PARTITIONS"] != "2" || a.Spec.Tasks != 2 || len(host.Assigned()) > 2 {
			t.Errorf("a mapper is given %+v", a)
		}
		host.End(a, agentapi.Result{Ending: agentapi.Exited, Logs: host.Logs(fmt.Sprint("map", a.Index, " "), ""), Outputs: []api.File{
			c.File("parts/0", "even"), c.File("parts/part-003.tar.gz", "odd"), c.File("parts/index", "all"),
		}})
	}
	c.Restart()
	c.SetAddresses(c.Config.Addresses)
	host.Tell()
	for range 2 {
		a := host.Next()
		own := []string{"0", "part-003.tar.gz"}[a.Index]
		if got, want := namesOf(a.Spec.Inputs), fmt.Sprintf("map/0/parts/%s map/0/parts/index map/1/parts/%[1]s map/1/parts/index ", own); got != want || a.Reservation.Start.After(time.Now()) {
			t.Errorf("reducer %d gets %q from %v", a.Index, got, a.Reservation.Start)
		}
		var content strings.Builder
		check(t, host.Input(t.Context(), a.Job, a.Spec.Inputs[0].Blob, &content))
		rejected(t, host.Input(t.Context(), a.Job, c.File("", []string{"odd", "even"}[a.Index]).Blob, &content), http.StatusNotFound, "")
		host.Exit(a, 0, c.File("sum", content.String()))
	}
	job := c.Show(id)
	var log strings.Builder
	_, err := c.Log(t.Context(), id, 1, api.Stdout, 3, &log)
	if job.State != api.Succeeded || !*job.OnTime || job.Attempts != 4 || namesOf(job.Outputs) != "reduce/0/sum reduce/1/sum " || log.String() != "0 map1 " || err != nil {
		t.Errorf("%+v, with the log %q: %v", job, &log, err)
	}
	if tenants, _ := c.Tenants(t.Context()); len(c.List()) != 1 || tenants[0].Used != (api.Share{Storage: 20}) {
		t.Errorf("there are %d jobs, and the tenant is %+v", len(c.List()), tenants[0])
	}
	if again := c.Accept(mapReduce()); again.Forecast.Expected.Sub(again.SubmittedAt) > job.Forecast.Expected.Sub(job.SubmittedAt)/2 {
		t.Errorf("the same job again is forecast as %+v", again.Forecast)
	}
}

func TestAJobIsReservedOnEveryHostOrOnNone(t *testing.T) {
	t.Parallel()
	c, one := withHost(t)
	other := c.AddHost()
	answer, err := c.Submit(t.Context(), "", copies(5, time.Hour, 3000))
	check(t, err)
	if answer.Accepted || answer.EarliestDeadline == nil || len(one.Assigned())+len(other.Assigned()) > 0 {
		t.Fatalf("%+v", answer)
	}
	_, err = c.SetTenant(t.Context(), api.DefaultTenant, api.Share{Work: 11_000})
	check(t, err)
	if fits(t, c, copies(4, time.Hour, 3000)) {
		t.Error("the quota counts one task")
	}
	id := c.Accept(copies(4, time.Hour, 2700)).ID
	if len(one.Assigned()) != 2 || len(other.Assigned()) != 2 {
		t.Errorf("the hosts have %d and %d tasks", len(one.Assigned()), len(other.Assigned()))
	}
	_, err = c.Cancel(t.Context(), one.Next().Job)
	rejected(t, err, http.StatusUnprocessableEntity, "only a whole job")
	_, err = c.Cancel(t.Context(), id)
	if err != nil || len(one.Assigned())+len(other.Assigned()) > 0 || !fits(t, c, copies(4, time.Hour, 2700)) {
		t.Errorf("cancelling it frees nothing: %v", err)
	}
}

func TestAFailedTaskIsRetriedByPolicyAndThenStopsTheRest(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	spec := mapReduce()
	spec.OnFail = api.OnFailRetry
	id, failing := c.Accept(spec).ID, host.Next()
	host.Next()
	host.Exit(failing, 3)
	again := host.Next()
	if again.Job != failing.Job || again.Number != 2 || again.Reservation.Total == 0 {
		t.Errorf("its next attempt is %+v", again)
	}
	host.Exit(again, 4)
	if job := c.Show(id); job.State != api.Failed || *job.ExitCode != 4 || !strings.HasPrefix(job.Reason, "map/") || len(host.Assigned()) > 0 {
		t.Errorf("%+v", job)
	}
	if slices.ContainsFunc(tasksOf(t, c, id), func(task api.Job) bool { return !task.State.Final() }) {
		t.Error("a task goes on")
	}
}

func TestALostHostCostsOnlyItsUnfinishedTasks(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, impatient)
	lost, spec := c.AddHost(), mapReduce()
	id := c.Accept(spec).ID
	lost.Exit(lost.Next(), 0, c.File("parts/0", "kept"))
	unfinished := lost.Next()
	lost.FallSilent()
	untilHostIs(t, c, lost, api.HostLost)
	other := c.AddHost()
	again := other.Next()
	other.Exit(again, 0)
	if again.Job != unfinished.Job || again.Number != 2 {
		t.Errorf("the other host is given %+v", again)
	}
	for range 2 {
		a := other.Next()
		other.Exit(a, 0)
		if a.Number != 1 || a.Reservation.Total == 0 {
			t.Errorf("a reducer is %+v", a)
		}
	}
	if job := c.Show(id); job.State != api.Succeeded {
		t.Errorf("%+v", job)
	}
}

func TestTheFirstOfTwoAttemptsAtAStragglerCounts(t *testing.T) {
	t.Parallel()
	for _, secondWins := range []bool{true, false} {
		c, slow := withHost(t)
		other, spec := c.AddHost(), copies(2, 5*time.Minute, 30)
		spec.Outputs = []string{"out"}
		id, first := c.Accept(spec).ID, slow.Next()
		other.Exit(other.Next(), 0)
		status := clustertest.Running(first)
		status.Usage, status.Rate = api.Usage{CPUTime: 30, Progress: 0.05}, 1
		slow.Tell(status)
		second := other.Next()
		if second.Index != first.Index || second.Reservation.Total == 0 {
			t.Errorf("the second attempt is %+v", second)
		}
		results := []func(){func() { slow.Exit(first, 0, c.File("out", "first")) }, func() { other.Exit(second, 0, c.File("out", "second!")) }}
		if secondWins {
			slices.Reverse(results)
		}
		results[0]()
		left := len(slow.Assigned()) + len(other.Assigned())
		results[1]()
		if job := c.Show(id); job.State != api.Succeeded || len(job.Outputs) != 1 || (job.Outputs[0].Size == 7) != secondWins || left > 0 {
			t.Errorf("%d attempts ran on, and the job is %+v", left, job)
		}
	}
}

func TestAJobOfManyTasksCanBeExtendedAndKilledAtItsDeadline(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	spec := mapReduce()
	spec.OnLate, spec.Work = api.OnLateKill, 0.01
	id, before := c.Accept(spec).ID, host.Next()
	for in, want := range map[time.Duration]bool{time.Second: false, 2 * time.Hour: true} {
		if answer, err := c.Extend(t.Context(), id, time.Now().Add(in)); err != nil || answer.Accepted != want {
			t.Errorf("moving it to %s: %+v, %v", in, answer, err)
		}
	}
	if after := tasksOf(t, c, id)[0]; after.Deadline.Sub(before.Spec.Deadline) < 20*time.Minute || before.Spec.OnLate != api.OnLateContinue {
		t.Errorf("its first task went from %+v to %v", before.Spec, after.Deadline)
	}
	if answer, err := c.Extend(t.Context(), id, time.Now().Add(5*time.Second)); err != nil || !answer.Accepted {
		t.Fatal(answer, err)
	}
	clustertest.Until(t, "it is killed", func() bool { return c.Show(id).State == api.Failed })
}

func TestABestEffortJobsStagesRunInOrder(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	id := c.Accept(api.JobSpec{Command: []string{"step"}, Tasks: 2, Stages: []api.Stage{{Name: "a"}, {Name: "b", Follows: []string{"a"}}}}).ID
	first, second := host.Next(), host.Next()
	for _, a := range []agentapi.Assignment{second, first} {
		host.Exit(a, 0, c.File("out", "x"))
		next := host.Next()
		host.Exit(next, 0)
		if next.Index != a.Index || namesOf(next.Spec.Inputs) != "a/out " {
			t.Errorf("after task %d comes %+v", a.Index, next)
		}
	}
	if job := c.Show(id); job.State != api.Succeeded {
		t.Errorf("%+v", job)
	}
}

// lastTry is a job whose tasks may each start once.
func lastTry(spec api.JobSpec) api.JobSpec {
	spec.Retries = new(0)
	return spec
}

func TestTasksThatAreHeldPastTheirReservationsLeaveRoomForThoseTheyWaitFor(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	spec := due(5*time.Second, 0.01)
	spec.Memory, spec.Stages = 40*api.GiB, []api.Stage{{Name: "a"}, {Name: "b", After: []string{"a"}}}
	id, first := c.Accept(spec).ID, host.Next()
	clustertest.Until(t, "it is late", func() bool { return time.Now().After(spec.Deadline) })
	host.End(first, agentapi.Result{Ending: agentapi.Vanished})
	host.Exit(host.Next(), 0)
	host.Exit(host.Next(), 0)
	if c.Show(id).State != api.Succeeded {
		t.Errorf("%+v", c.Show(id))
	}
}

func TestALastTryOnALostHostPutsItsJobAtRiskAndHasUntilThatJobsDeadline(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, impatient)
	host, spec := c.AddHost(), lastTry(due(time.Hour, 0.01))
	spec.Stages = []api.Stage{{Name: "a"}, {Name: "b", After: []string{"a"}, Work: 3000}}
	id, a := c.Accept(spec).ID, host.Begin()
	c.AddHost()
	host.FallSilent()
	untilHostIs(t, c, host, api.HostLost)
	clustertest.Until(t, "the job is at risk", func() bool { return c.Show(id).AtRisk })
	own := *tasksOf(t, c, id)[0].Deadline
	clustertest.Until(t, "the task's grace is over", func() bool { return time.Since(own) > 2*time.Second })
	host.Exit(a, 0)
	if c.Show(id).Stages[0].Done != 1 {
		t.Errorf("its result is not counted: %+v", c.Show(id))
	}
}

func TestASecondAttemptOnALostHostIsReplaced(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, impatient)
	slow, lost := c.AddHost(), c.AddHost()
	c.Accept(copies(2, 5*time.Minute, 30))
	lost.Exit(lost.Next(), 0)
	status := clustertest.Running(slow.Next())
	status.Usage, status.Rate = api.Usage{CPUTime: 30, Progress: 0.05}, 1
	slow.Tell(status)
	second := lost.Next()
	slow.Resize(0.01) // so that only a new host has room for another
	lost.FallSilent()
	untilHostIs(t, c, lost, api.HostLost)
	if again := c.AddHost().Next(); again.Job != second.Job || again.Number != 2 {
		t.Errorf("a new host is given %+v", again)
	}
}

func TestHeldTasksCountAgainstTheLengthOfTheQueue(t *testing.T) {
	t.Parallel()
	c, _ := withHost(t)
	spec := api.JobSpec{Command: []string{"step"}, Stages: []api.Stage{{Name: "a"}, {Name: "b", After: []string{"a"}, Tasks: api.MaxTasks - 1}}}
	for range api.MaxQueued / api.MaxTasks {
		c.Accept(spec)
	}
	if answer, err := c.Plan(t.Context(), spec); err != nil || answer.Accepted || !strings.Contains(answer.Reason, "the queue has its limit") {
		t.Errorf("%+v: %v", answer, err)
	}
}

func TestATaskIsHandedTheOutputsOfJustTheStagesThatItComesAfter(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	c.Accept(api.JobSpec{Command: []string{"step"}, Stages: []api.Stage{{Name: "a"}, {Name: "b"}, {Name: "c"}, {Name: "z", After: []string{"c", "a"}}}})
	for range 3 {
		host.Exit(host.Next(), 0, c.File("out", "x"))
	}
	if got := namesOf(host.Next().Spec.Inputs); got != "a/0/out c/0/out " {
		t.Errorf("it gets %q", got)
	}
}

// handOver runs the mappers of a job that write some files, and returns what each reducer gets from the first.
func handOver(t *testing.T, parts []string, names ...string) (api.Job, [2]string) {
	c, host := withHost(t)
	spec := mapReduce()
	spec.Stages[1].Outputs, spec.Stages[1].Parts = []string{"o"}, parts
	id := c.Accept(spec).ID
	var files []api.File
	for _, name := range names {
		files = append(files, c.File(name, name))
	}
	first, second := host.Next(), host.Next()
	host.Exit(first, 0, files...)
	host.Exit(second, 0)
	clustertest.Until(t, "it goes on or ends", func() bool { return len(host.Assigned()) == 2 || c.Show(id).State.Final() })
	var got [2]string
	for _, a := range host.Assigned() {
		got[a.Index] = strings.ReplaceAll(namesOf(a.Spec.Inputs), fmt.Sprintf("map/%d/o/", first.Index), "")
	}
	return c.Show(id), got
}

func TestAFileGoesToOneTaskOnlyIfItIsSaidToBeAPart(t *testing.T) {
	t.Parallel()
	job, got := handOver(t, nil, "o/2024.csv", "o/lookup-v2.txt", "o/part-03.gz", "o/parts/0", "o/spare-parts/1")
	if want := [2]string{"2024.csv lookup-v2.txt parts/0 spare-parts/1 ", "2024.csv lookup-v2.txt part-03.gz spare-parts/1 "}; got != want {
		t.Errorf("by default they get %q", got)
	}
	if shown := fmt.Sprint(job.Routing); !strings.Contains(shown, "o/lookup-v2.txt to every task") || !strings.Contains(shown, "o/part-03.gz to task 1") {
		t.Errorf("the routing is shown as %s", shown)
	}
	if _, got := handOver(t, []string{"o/buckets"}, "o/buckets/b0", "o/buckets/b1", "o/part-1"); got != [2]string{"buckets/b0 part-1 ", "buckets/b1 part-1 "} {
		t.Errorf("with parts named they get %q", got)
	}
	if _, got := handOver(t, []string{api.NoParts}, "o/part-0", "o/part-1"); got != [2]string{"part-0 part-1 ", "part-0 part-1 "} {
		t.Errorf("with no parts they get %q", got)
	}
}

func TestNumberedFilesThatMayOrMayNotBePartsFailTheJobWithTheCure(t *testing.T) {
	t.Parallel()
	if job, _ := handOver(t, nil, "o/b0", "o/b1"); job.State != api.Failed || !strings.Contains(job.Reason, "parts: none") {
		t.Errorf("it is %s: %s", job.State, job.Reason)
	}
}

func TestWhatStoppedTasksPrintedIsStored(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*clustertest.Cluster, *clustertest.Host, api.JobID, agentapi.Assignment){
		"cancelled": func(c *clustertest.Cluster, _ *clustertest.Host, id api.JobID, _ agentapi.Assignment) {
			_, err := c.Cancel(t.Context(), id)
			check(t, err)
		},
		"failed": func(_ *clustertest.Cluster, host *clustertest.Host, _ api.JobID, first agentapi.Assignment) {
			host.End(first, agentapi.Result{Ending: agentapi.Exited, ExitCode: 1, Logs: host.Logs("zero ", "")})
		},
	} {
		c, host := withHost(t)
		id := c.Accept(copies(2, time.Hour, 10)).ID
		tasks := host.Assigned()
		slices.SortFunc(tasks, func(a, b agentapi.Assignment) int { return a.Index - b.Index })
		host.Tell(clustertest.Running(tasks[0]), clustertest.Running(tasks[1]))
		host.Print(tasks[0], api.Stdout, 0, "zero ")
		host.Print(tasks[1], api.Stdout, 0, "one ")
		stop(c, host, id, tasks[0])
		host.Print(tasks[1], api.Stdout, 4, "and its last words")
		const want = "zero one and its last words"
		if got := logOf(t, c, id, 1, api.Stdout, 0); got != want {
			t.Errorf("%s: its log is %q", name, got)
		}
		digest := fmt.Sprintf("%x", sha256.Sum256([]byte("one and its last words")))
		clustertest.Until(t, "the state has it", func() bool {
			unpacked, err := gzip.NewReader(bytes.NewReader(snapshotOf(t, c)))
			check(t, err)
			state, err := io.ReadAll(unpacked)
			return err == nil && bytes.Contains(state, []byte(digest))
		})
		c.Stop()
		check(t, os.RemoveAll(filepath.Join(c.Dir, "live-logs")))
		c.Restart()
		if got := logOf(t, c, id, 1, api.Stdout, 0); got != want {
			t.Errorf("%s: a server with no live logs has %q", name, got)
		}
	}
}
