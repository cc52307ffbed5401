package commands

import (
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

// someTime matches a time in a table, which has a date too if midnight has passed.
const someTime = `(\d{4}-\d\d-\d\d )?\d\d:\d\d(:\d\d)?`

// hasRows checks that the table of a job's attempts has just these rows, in which a space stands for several.
func hasRows(t *testing.T, id api.JobID, patterns ...string) {
	t.Helper()
	table := start(t, "job attempts", string(id)).exits(0).stdout.String()
	patterns = slices.Insert(patterns, 0, "TASK ATTEMPT HOST STARTED ENDED CPU FROM RESULT")
	want := "^" + strings.ReplaceAll(strings.Join(patterns, "\n"), " ", " +") + "\n$"
	if !regexp.MustCompile(want).MatchString(table) {
		t.Errorf("got\n%swant\n%s", table, want)
	}
}

func attemptsOf(t *testing.T, id api.JobID) []api.Attempt {
	t.Helper()
	return printed[[]api.Attempt](start(t, "job attempts --json", string(id)).exits(0))
}

func TestAJobWhoseHostWasLostShowsBothAttempts(t *testing.T) {
	alone(t)
	c := clustertest.Start(t, func(config *cluster.Config) { config.LostAfter = 2 * time.Second })
	t.Setenv("PACER_CONFIG", c.ClientFile)
	lost := c.AddHost()
	id := c.Accept(clustertest.Due(time.Hour, 10)).ID
	status := clustertest.Running(lost.Next())
	status.CPUTime = 3
	lost.Tell(status)
	hasRows(t, id, "task/0 1 "+string(lost.ID)+" "+someTime+" - 3s a boot running")

	other := c.AddHost()
	lost.FallSilent()
	other.End(other.Begin(), agentapi.Result{Ending: agentapi.Exited, Usage: api.Usage{CPUTime: 7}})
	times := " " + someTime + " " + someTime + " "
	hasRows(t, id, "task/0 1 "+string(lost.ID)+times+"3s a boot lost: .*host.*", "task/0 2 "+string(other.ID)+times+"7s a boot succeeded")

	both := printed[[]object](start(t, "job attempts --json", string(id)).exits(0))
	if len(both) != 2 {
		t.Fatalf("got %v", both)
	}
	has(t, both[0], "reason", object{"number": 1.0, "host": string(lost.ID), "cpu_seconds": 3.0, "end": "lost", "exit_code": nil})
	has(t, both[1], "", object{"number": 2.0, "host": string(other.ID), "cpu_seconds": 7.0, "end": "succeeded", "exit_code": 0.0})
	var moments []time.Time
	for _, a := range attemptsOf(t, id) {
		moments = append(moments, *a.StartedAt, *a.EndedAt)
	}
	if !slices.IsSortedFunc(moments, time.Time.Compare) {
		t.Errorf("the starts and ends are out of order: %v", moments)
	}
}

func TestAStagedJobsAttemptsNameTheirTasks(t *testing.T) {
	_, host := withCluster(t)
	write(t, "job.yaml", "deadline: 1h\nwork: 10s\ncommand: x\nstages:\n  map: {tasks: 2}\n  reduce: {after: map}\n", 0o644)
	id := printed[api.Job](start(t, "run -f job.yaml --detach --json").exits(0)).ID
	host.Exit(host.Begin(), 0)
	host.Exit(host.Begin(), 0)
	host.End(host.Begin(), agentapi.Result{Ending: agentapi.Crashed})
	host.Exit(host.Begin(), 3)
	hasRows(t, id, "map/[01] 1 .* succeeded", "map/[01] 1 .* succeeded", "reduce/0 1 .* crashed.*", "reduce/0 2 .* failed: .*3")

	var tasks []string
	for _, a := range attemptsOf(t, id) {
		tasks = append(tasks, a.Task.String())
	}
	slices.Sort(tasks)
	if want := []string{"map/0", "map/1", "reduce/0", "reduce/0"}; !slices.Equal(tasks, want) {
		t.Errorf("got %q, want %q", tasks, want)
	}
	reduce := printed[[]api.Job](start(t, "job tasks --json", string(id)).exits(0))[2]
	hasRows(t, reduce.ID, "reduce/0 1 .*", "reduce/0 2 .*")
}

func TestAJobThatHasHadNoGuestHasNoAttempts(t *testing.T) {
	withCluster(t)
	id := printed[api.Job](start(t, "run --detach --json --deadline 5h --work 1s --finish at -- forecast").exits(0)).ID
	hasRows(t, id)
	if got := attemptsOf(t, id); got == nil || len(got) > 0 {
		t.Errorf("no attempts are printed as %#v", got)
	}
}

func TestAttemptsAreHiddenFromOtherTenants(t *testing.T) {
	_, host := withCluster(t)
	for _, tenant := range []string{"ann", "bob"} {
		start(t, "tenant create", tenant).exits(0)
		start(t, "token create --tenant", tenant, "--client-file", tenant).exits(0)
	}
	t.Setenv("PACER_CONFIG", "ann")
	id := printed[api.Job](start(t, "run --detach --json --tasks 2 --deadline 1h --work 5s -- forecast").exits(0)).ID
	task := host.Begin().Job
	hasRows(t, task, "task/[01] 1 .* running")

	t.Setenv("PACER_CONFIG", "bob")
	fails(t, "job attempts "+string(id), "no such job")
	fails(t, "job attempts "+string(task), "no such job")
}

func TestAGuestsReasonStaysTextAmongAttempts(t *testing.T) {
	c, host := withCluster(t)
	id := c.Accept(clustertest.Due(time.Hour, 10)).ID
	const reason = unruly + "\ntask/0\t2"
	host.End(host.Begin(), agentapi.Result{Ending: agentapi.Exited, ExitCode: 1, Reason: reason})
	hasRows(t, id, "task/0 1 .* failed: .*"+regexp.QuoteMeta(tamed+`\u000atask/0\u00092`))

	asJSON := start(t, "job attempts --json", string(id)).exits(0)
	isTame(t, asJSON.stdout.String())
	contains(t, printed[[]api.Attempt](asJSON)[0].Reason, reason)
}
