package commands

import (
	"testing"

	"github.com/pacer-vm/pacer/internal/clustertest"
)

func TestStagesMayBeAMappingOrAList(t *testing.T) {
	alone(t)
	write(t, "in", "x", 0o644)
	mapping := drafted(t, "work: 1s\nStages:\n  map: {Tasks: 2, command: m, input: in, outputs: parts}\n  reduce: {after: map, command: r}\n", "-f", "-")
	list := drafted(t, `{"work": "1s", "stages": [{"name": "map", "tasks": 2, "command": "m", "inputs": ["in"], "output": "parts"}, {"name": "reduce", "after": ["map"], "command": "r"}]}`, "-f", "-")
	sameSpec(t, mapping.JobSpec, list.JobSpec)
	if len(list.AllInputs()) != 1 || list.Stages[1].After[0] != "map" {
		t.Errorf("%+v", list)
	}
	for want, text := range map[string]string{
		"job.yaml:2: deadline is the whole job's": "stages:\n  a: {command: x, deadline: 1h}\n",
		"job.yaml:2: this stage has no name":      "stages:\n  - command: x\n",
		`did you mean "after"`:                    "stages:\n  a: {command: x, aftre: b}\n",
		"cycle: a needs b needs a":                "command: x\nstages:\n  a: {after: b}\n  b: {follows: a}\n",
		"stages is empty":                         "stages: []\n",
	} {
		write(t, "job.yaml", text, 0o644)
		start(t, "plan -f job.yaml").exits(125).says(want)
	}
	start(t, "plan --tasks 0 -- x").exits(125).says("--tasks: it must be at least 1")
}

func TestAJobIsPlannedShownAndReadStageByStage(t *testing.T) {
	c, host := withCluster(t)
	write(t, "job.yaml", "deadline: 1h\nwork: 10s\ncommand: x\nstages:\n  map: {tasks: 3}\n  side: {work: 1s}\n  reduce: {after: [map, side]}\n", 0o644)
	start(t, "plan -f job.yaml").exits(0).prints("expected to finish in", "* map", "  side", "after map, side")
	start(t, "run -f job.yaml --detach").exits(0)
	id := string(c.List()[0].ID)
	for range 4 {
		if a := host.Next(); a.Index == 2 {
			host.Print(a, "stdout", 0, "third\n")
			host.Tell(clustertest.Running(a))
		} else {
			host.Exit(a, 0)
		}
	}
	start(t, "job show "+id).exits(0).prints("2 of 3", "* is on the critical path")
	start(t, "job tasks "+id).exits(0).prints("map/2", "running", id+".4")
	start(t, "job logs "+id+" --task MAP/2").exits(0).prints("third")
	start(t, "job logs "+id+" --task 2").exits(125).says(`has no task "2"`)
}
