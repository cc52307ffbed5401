package api

import (
	"strings"
	"testing"
)

func staged(stages ...Stage) JobSpec {
	return JobSpec{Command: []string{"true"}, Stages: stages}.WithDefaults()
}

func TestAFaultyGraphIsRefusedByName(t *testing.T) {
	after := func(name string, needs ...string) Stage { return Stage{Name: name, After: needs} }
	file := File{Name: "a/x", Blob: Blob{Digest: Digest("sha256:" + strings.Repeat("0", 64))}}
	for want, spec := range map[string]JobSpec{
		"cycle: a needs c needs b needs a":            staged(after("a", "c"), after("b", "a"), after("c", "b")),
		"cycle: a needs a":                            staged(after("a", "A")),
		`stage b needs "mpa", and there is no`:        staged(after("map"), after("b", "mpa")),
		"two stages are named A":                      staged(after("a"), after("A")),
		`"../x" is not a stage's name`:                staged(after("../x")),
		"stage b has 2001 tasks":                      staged(Stage{Name: "a", Tasks: 3000}, Stage{Name: "b", Tasks: 2001}),
		"tasks is 5001":                               JobSpec{Command: []string{"true"}, Tasks: 5001}.WithDefaults(),
		"stage b: it has 1 tasks and follows a":       staged(Stage{Name: "a", Tasks: 2}, Stage{Name: "b", Follows: []string{"a"}}),
		"stage b: it needs a twice":                   staged(after("a"), after("b", "a", "A")),
		"stage b: the outputs of a arrive":            staged(after("a"), Stage{Name: "b", After: []string{"a"}, Inputs: []File{file}}),
		"stage a: cpus is -1":                         staged(Stage{Name: "a", CPUs: -1}),
		"stage a: there is no command":                JobSpec{Stages: []Stage{after("a")}}.WithDefaults(),
		"there are too many stages; the limit is 100": staged(make([]Stage, 101)...),
	} {
		if err := spec.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestStagesAreSortedAndTakeTheirJobsSettings(t *testing.T) {
	spec := staged(Stage{Name: "b", After: []string{"A"}, Env: map[string]string{"X": "b"}, Progress: "input:a/0/out", CPUs: 2}, Stage{Name: "a"})
	spec.Env, spec.Tasks, spec.Work = map[string]string{"X": "job", "Y": "job"}, 3, 7
	sorted, err := spec.Sorted()
	if err != nil || spec.Validate() != nil {
		t.Fatal(err, spec.Validate())
	}
	b := sorted.Graph()[1]
	if task := sorted.Of(b); b.Name != "b" || b.After[0] != "a" || b.Tasks != 3 || task.Env["X"]+task.Env["Y"] != "bjob" || task.Work != 7 || task.CPUs != 2 || spec.Env["X"] != "job" {
		t.Errorf("stage %+v runs %+v", b, task)
	}
}
