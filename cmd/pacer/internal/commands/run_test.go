package commands

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func TestRunAndWaitExitAsTheJobEnded(t *testing.T) {
	_, host := withCluster(t)
	for name, c := range map[string]struct {
		flags  string
		result agentapi.Result
		code   int
		says   string
	}{
		"on time":          {"--deadline 1h --work 5s", agentapi.Result{Ending: agentapi.Exited}, 0, "succeeded on time"},
		"best-effort":      {"", agentapi.Result{Ending: agentapi.Exited}, 0, "succeeded;"},
		"its own code":     {"--deadline 1h --work 5s", agentapi.Result{Ending: agentapi.Exited, ExitCode: 7}, 7, "failed"},
		"a signal":         {"", agentapi.Result{Ending: agentapi.Exited, ExitCode: 137, Reason: "out of memory"}, 137, "failed: out of memory"},
		"a missing output": {"", agentapi.Result{Ending: agentapi.Exited, Incomplete: true, Reason: "no out.txt"}, 125, "failed: no out.txt"},
		"lost":             {"--retries 0", agentapi.Result{Ending: agentapi.Vanished}, 125, "was lost"},
	} {
		run := start(t, "run "+c.flags+" -- forecast", name)
		a := host.Begin()
		host.End(a, c.result)
		run.exits(c.code).says("accepted job "+string(a.Job), c.says)
		start(t, "job wait", string(a.Job)).exits(c.code).says(c.says)
	}
}

func TestALateJobExits124UnlessItFailedOfItself(t *testing.T) {
	_, host := withCluster(t)
	endings := []struct {
		flags  string
		result agentapi.Result
		code   int
		says   string
	}{
		{"", agentapi.Result{Ending: agentapi.Exited}, 124, " late"},
		{"--on-late kill", agentapi.Result{Ending: agentapi.Stopped, Reason: "killed at its deadline"}, 124, "killed at its deadline"},
		{"", agentapi.Result{Ending: agentapi.Exited, ExitCode: 7}, 7, "failed"},
	}
	var runs []*process
	var attempts []agentapi.Assignment
	for _, e := range endings {
		runs = append(runs, start(t, "run --deadline 3s --work 10ms "+e.flags+" -- forecast"))
		attempts = append(attempts, host.Begin())
	}
	for i, e := range endings {
		runs[i].stderr.await(t, "at risk")
		host.End(attempts[i], e.result)
		runs[i].exits(e.code).says(e.says)
		start(t, "job wait", string(attempts[i].Job)).exits(e.code)
	}
}

func TestARefusalExits75WithAnOfferThatCanBePastedBack(t *testing.T) {
	c, _ := withCluster(t)
	const tooMuch = "--deadline 1m --work 40m -- forecast"
	start(t, "plan "+tooMuch).exits(75).prints("refused: 40m of work cannot finish in", "earliest deadline that fits")
	run := start(t, "run "+tooMuch).exits(75).says("refused: 40m of work cannot finish in")
	offer := regexp.MustCompile(`earliest deadline that fits: (\S+)`).FindStringSubmatch(run.stderr.String())
	if offer == nil || run.stdout.String() != "" {
		t.Fatalf("stdout: %s\nstderr: %s", &run.stdout, &run.stderr)
	}

	start(t, "plan --work 40m --deadline "+offer[1]+" -- forecast").exits(0).prints("would be accepted")
	if jobs := c.List(); len(jobs) > 0 {
		t.Fatalf("there are jobs already: %+v", jobs)
	}
	run = start(t, "run --detach --work 40m --deadline "+offer[1]+" -- forecast").exits(0)
	if got, want := run.stdout.String(), fmt.Sprintln(c.List()[0].ID); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryFlagOfRunReachesTheHost(t *testing.T) {
	c, host := withCluster(t)
	t.Setenv("PASSED_ON", "mine")
	write(t, "data/in.txt", "question", 0o644)
	deadline := time.Now().Add(time.Hour).UTC().Truncate(time.Second)
	start(t, "run --detach --name monday --work 1m30s --finish at --on-late kill --cpus 2 --memory 1G --retries 0 "+
		"--env A=1,2=3 --env PASSED_ON --input data/in.txt --output ./out/ --progress input:in.txt --deadline",
		deadline.Format(time.RFC3339), "forecast", "--json", "--", "two words").exits(0)

	want := api.JobSpec{
		Name: "monday", Command: []string{"forecast", "--json", "--", "two words"}, Env: map[string]string{"A": "1,2=3", "PASSED_ON": "mine"},
		Deadline: deadline, Work: 90, Finish: api.FinishAt, OnLate: api.OnLateKill, CPUs: 2, Memory: api.GiB, Retries: new(0),
		Inputs: []api.File{c.File("in.txt", "question")}, Outputs: []string{"out"}, Progress: "input:in.txt", Checkpoint: api.CheckpointOff,
	}
	if got := host.Next().Spec; !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestStdoutHasTheJobsBytesOnceAndNothingElse(t *testing.T) {
	_, host := withCluster(t)
	run := start(t, "run -- forecast")
	first := host.Begin()
	host.Print(first, api.Stdout, 0, "live, ")
	run.stdout.await(t, "live, ")
	host.End(first, agentapi.Result{Ending: agentapi.Crashed, Reason: "its guest panicked", Logs: host.Logs("live, stored, ", "")})
	second := host.Begin()
	run.stderr.await(t, "trying again: its guest panicked")
	host.End(second, agentapi.Result{Ending: agentapi.Exited, Logs: host.Logs("\x1b\x00\xff", "a warning\n")})

	if got := run.exits(0).says("a warning\n").stdout.String(); got != "live, stored, \x1b\x00\xff" {
		t.Errorf("got %q", got)
	}
	if got := start(t, "job logs", string(second.Job)).exits(0).says("a warning\n").stdout.String(); got != "\x1b\x00\xff" {
		t.Errorf("the last attempt's log is %q", got)
	}
}

func TestRunFollowsItsJobThroughARestartOfTheServer(t *testing.T) {
	c, host := withCluster(t)
	run := start(t, "run -- forecast")
	a := host.Begin()
	host.Print(a, api.Stdout, 0, "before, ")
	run.stdout.await(t, "before, ")
	c.Restart()
	host.End(a, agentapi.Result{Ending: agentapi.Exited, Logs: host.Logs("before, after", "")})
	if got := run.exits(0).stdout.String(); got != "before, after" {
		t.Errorf("got %q", got)
	}
}

func TestAnInterruptCancelsTheJobOfRunButNotOfLogs(t *testing.T) {
	c, host := withCluster(t)
	run := start(t, "run -- forecast")
	a := host.Begin()
	host.Print(a, api.Stdout, 0, "working")
	logs := start(t, "job logs --follow", string(a.Job))
	logs.stdout.await(t, "working")
	logs.interrupt()
	logs.exits(130)
	if c.Show(a.Job).State != api.Running {
		t.Errorf("after logs it is %s", c.Show(a.Job).State)
	}
	run.interrupt()
	run.exits(130).says("was cancelled")
	if c.Show(a.Job).State != api.Cancelled {
		t.Errorf("after run it is %s", c.Show(a.Job).State)
	}
}

func TestAJobCanBeExtendedAndCancelled(t *testing.T) {
	c, _ := withCluster(t)
	id := c.Accept(clustertest.Due(time.Hour, 1800)).ID
	job := func(line string) *process { return start(t, "job "+strings.Replace(line, "ID", string(id), 1)) }
	left := func() time.Duration { return time.Until(*c.Show(id).Deadline).Round(time.Hour) }

	for i, line := range []string{"extend ID 2h", "extend ID --deadline 3h", "extend --deadline=4h ID"} {
		job(line).exits(0).prints("is now due")
		if left() != time.Duration(i+2)*time.Hour {
			t.Errorf("after %s it is due in %v", line, left())
		}
	}
	job("extend ID 1m").exits(75).says("refused")
	if left() != 4*time.Hour {
		t.Errorf("after a refusal it is due in %v", left())
	}
	job("extend ID").exits(125).says("give the new deadline once")
	job("outputs ID").exits(125).says("has no outputs yet")
	job("cancel ID").exits(0).prints("was cancelled")
	job("wait ID").exits(125).says("was cancelled")
	job("extend ID 5h").exits(125).says("has ended")
	start(t, "job show", " "+strings.ToUpper(string(id))).exits(0).prints("cancelled")
}
