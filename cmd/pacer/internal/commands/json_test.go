package commands

import (
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

type object = map[string]any

const (
	jobFields      = "id state submitted_at deadline finished_at on_time at_risk exit_code attempts cpu_seconds progress"
	decisionFields = "accepted reason earliest_deadline"
)

// has checks that every field is there, even if null, and the values of some.
func has(t *testing.T, got object, fields string, values object) {
	t.Helper()
	for field := range strings.FieldsSeq(fields) {
		if _, found := got[field]; !found {
			t.Errorf("%s is not in %v", field, got)
		}
	}
	for field, want := range values {
		if got[field] != want {
			t.Errorf("%s is %#v, want %#v", field, got[field], want)
		}
	}
}

func hasTimes(t *testing.T, got object, fields string) {
	t.Helper()
	for field := range strings.FieldsSeq(fields) {
		text, _ := got[field].(string)
		if _, err := time.Parse(time.RFC3339, text); err != nil {
			t.Errorf("%s: %v", field, err)
		}
	}
}

func TestRunPrintsTheEndedJobAndSendsItsOutputToStderr(t *testing.T) {
	_, host := withCluster(t)
	for code, state := range []string{"succeeded", "failed"} {
		run := start(t, "run --json --deadline 1h --work 5s -- forecast")
		a := host.Begin()
		host.End(a, agentapi.Result{Ending: agentapi.Exited, ExitCode: code, Usage: api.Usage{CPUTime: 2.5}, Logs: host.Logs("not JSON\n", "")})
		job := printed[object](run.exits(code).says("not JSON\n"))
		has(t, job, jobFields, object{
			"id": string(a.Job), "state": state, "on_time": code == 0, "at_risk": false, "exit_code": float64(code), "attempts": 1.0, "cpu_seconds": 2.5,
		})
		hasTimes(t, job, "submitted_at deadline finished_at")
	}
}

func TestAJobThatHasNotEndedHasEveryField(t *testing.T) {
	withCluster(t)
	job := printed[object](start(t, "run --detach --json -- forecast").exits(0))
	has(t, job, jobFields, object{"state": "queued", "deadline": nil, "finished_at": nil, "on_time": nil, "exit_code": nil, "progress": 0.0})
}

func TestADecisionHasEveryField(t *testing.T) {
	withCluster(t)
	has(t, printed[object](start(t, "plan --json --deadline 1h --work 5s -- forecast").exits(0)), decisionFields, object{"accepted": true})
	for _, command := range []string{"plan", "run"} {
		refusal := printed[object](start(t, command+" --json --deadline 1m --work 1h -- forecast").exits(75))
		has(t, refusal, decisionFields, object{"accepted": false})
		hasTimes(t, refusal, "earliest_deadline")
		hopeless := printed[object](start(t, command+" --json --cpus 64 -- forecast").exits(75))
		has(t, hopeless, decisionFields, object{"accepted": false, "earliest_deadline": nil})
	}
}

func TestEveryCommandPrintsOneValueWhereverTheFlagIs(t *testing.T) {
	c, host := withCluster(t)
	if list := printed[[]object](start(t, "job list --json").exits(0)); list == nil || len(list) > 0 {
		t.Errorf("no jobs are printed as %#v", list)
	}
	id := string(c.Accept(clustertest.Due(time.Hour, 5)).ID)
	has(t, printed[object](start(t, "job extend "+id+" 2h --json").exits(0)), jobFields, object{"id": id})
	has(t, printed[object](start(t, "job extend "+id+" 1s --json").exits(75)), decisionFields, object{"accepted": false})
	host.End(host.Begin(), agentapi.Result{Ending: agentapi.Exited, Logs: host.Logs("out", "err")})

	for _, line := range []string{"--json job show ID", "job --json show ID", "job show --json ID", "job show ID --json", "job wait ID -json", "job cancel ID --json=true"} {
		has(t, printed[object](start(t, strings.Replace(line, "ID", id, 1)).exits(0)), jobFields, object{"id": id, "state": "succeeded", "progress": 1.0})
	}
	has(t, printed[object](start(t, "job logs "+id+" -f --json").exits(0)), "", object{"stdout": "out", "stderr": "err"})
	has(t, printed[[]object](start(t, "job list --json").exits(0))[0], jobFields, object{"id": id})
	has(t, printed[[]object](start(t, "host list --json").exits(0))[0], "", object{"id": string(host.ID), "state": "ready"})
	has(t, printed[object](start(t, "version --json").exits(0)), "", object{"version": version})
	if list := printed[[]object](start(t, "job outputs "+id+" --json").exits(0)); list == nil || len(list) > 0 {
		t.Errorf("no outputs are printed as %#v", list)
	}
}

func TestAnInterruptedRunPrintsOneValue(t *testing.T) {
	withCluster(t)
	run := start(t, "run --json -- forecast")
	run.stderr.await(t, "accepted job")
	run.interrupt()
	has(t, printed[object](run.exits(130)), jobFields, object{"state": "cancelled"})
}

func TestAMissingSubcommandIsAnErrorInJSON(t *testing.T) {
	alone(t)
	for _, line := range []string{"--json", "job --json", "host --json"} {
		t.Run(line, func(t *testing.T) { has(t, printed[object](start(t, line).exits(125)), "error", nil) })
	}
}

func TestEverySpellingOfTheJSONFlagIsHeard(t *testing.T) {
	alone(t)
	has(t, printed[object](start(t, "version --json=1").exits(0)), "version", nil)
}
