package commands

import (
	"slices"
	"strings"
	"testing"
)

func TestCompletionOffersWhatMayComeNext(t *testing.T) {
	alone(t)
	for line, want := range map[string]string{
		"jo":                           "job",
		"--json job ca":                "cancel",
		"job logs abc --fo":            "--follow",
		"job show ":                    "",
		"job at":                       "attempts",
		"job frobnicate ":              "",
		"run --dea":                    "--deadline",
		"run --name job --detach --wo": "--work",
		"run --name -- --wo":           "--work",
		"run --deadline ":              "",
		"run --finish ":                "by at",
		"run --on-late=k":              "--on-late=kill",
		"run -f ":                      ":files",
		"run --input=da":               ":files",
		"cluster snapshot ":            ":files",
		"image import ":                "",
		"image import blast ":          ":files",
		"completion z":                 "zsh",
		"run -- ":                      ":files",
		"run -- grep --dea":            ":files",
		"plan grep --finish ":          ":files",
	} {
		var got []string
		for offer := range strings.Lines(start(t, completeArg, strings.Split(line, " ")...).exits(0).stdout.String()) {
			got = append(got, strings.Fields(offer)[0])
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%q is completed by %q, want %q", line, got, want)
		}
	}
}

func TestATenantsCommandNeverAsksForCompletion(t *testing.T) {
	c, _ := withCluster(t)
	command := []string{completeArg, "job", "--generate-bash-completion"}
	start(t, "run --detach --", command...).exits(0)
	if jobs := c.List(); len(jobs) != 1 || !slices.Equal(jobs[0].Spec.Command, command) {
		t.Errorf("the jobs are %+v", jobs)
	}
}

func TestEachShellHasAScript(t *testing.T) {
	alone(t)
	for _, shell := range []string{"bash", "zsh", "fish"} {
		start(t, "completion "+shell).exits(0).prints(completeArg, offerFiles.word)
	}
	fails(t, "completion csh", `no completion for "csh"`)
}
