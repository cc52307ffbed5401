package commands

import (
	"context"
	"errors"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/jobfile"
)

var draftedAt = time.Date(2030, 1, 30, 12, 0, 0, 0, time.UTC)

func draftFrom(ctx context.Context, stdin io.Reader, args ...string) (d *jobfile.Draft, err error) {
	app := cli.App{Flags: specFlags(false), Reader: stdin, DisableSliceFlagSeparator: true, Action: func(c *cli.Context) error {
		d, err = (&session{began: draftedAt}).readJob(c, nil)
		return err
	}}
	err = app.RunContext(ctx, append([]string{"pacer"}, args...))
	return d, err
}

func drafted(t *testing.T, stdin string, args ...string) *jobfile.Draft {
	t.Helper()
	d, err := draftFrom(t.Context(), strings.NewReader(stdin), args...)
	must(t, err)
	return d
}

func sameSpec(t *testing.T, got, want api.JobSpec) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestAJobFileSaysAllThatTheFlagsSay(t *testing.T) {
	alone(t)
	t.Setenv("MINE", "passed on")
	write(t, "jobs/in.txt", "question", 0o644)
	write(t, "jobs/a.yaml", `---
version: 1
name: 007
image: blast:2.12
entrypoint: ""
command: wc in.txt > out # counts
env: {V: 1.10, OK: yes, MINE: }
deadline: 06:00
work: 1h30m
finish: At
On_Late: kill
CPUs: 2
memory: 512M
scratch: 2GiB
network: lab
input: in.txt
outputs: [./out]
progress: input:in.txt
retries: 0
`, 0o644)
	write(t, "jobs/a.json", `{"name": "007", "image": "blast:2.12", "entrypoint": "", "command": ["sh", "-c", "wc in.txt > out"],
	"env": ["V=1.10", "OK=yes", "MINE"], "deadline": "2030-01-31 07:00:00 +1", "work": "90 min", "finish": "at", "onLate": "kill",
	"cpus": 2.0, "memory": "0.5G", "scratch": "2g", "network": "lab", "inputs": ["in.txt"], "output": "out",
	"progress": "input:in.txt", "retries": 0}`, 0o644)

	want := api.JobSpec{
		Name: "007", Image: "blast:2.12", Entrypoint: new(""), Command: []string{"sh", "-c", "wc in.txt > out"},
		Env:      map[string]string{"V": "1.10", "OK": "yes", "MINE": "passed on"},
		Deadline: draftedAt.Add(18 * time.Hour), Work: 5400, Finish: api.FinishAt, OnLate: api.OnLateKill,
		CPUs: 2, Memory: 512 * api.MiB, Scratch: 2 * api.GiB, Network: "lab", Retries: new(0),
		Inputs: []api.File{{Name: "in.txt", Blob: api.Blob{Digest: jobfile.PendingDigest, Size: 8}}}, Outputs: []string{"out"}, Progress: "input:in.txt",
	}
	flags := strings.Fields("--name 007 --image blast:2.12 --entrypoint= --env V=1.10 --env OK=yes --env MINE --deadline 18h --work 90m " +
		"--finish at --on-late kill --cpus 2 --memory 512M --scratch 2G --network lab --retries 0 " +
		"--input jobs/in.txt --output out --progress input:in.txt -- sh -c")
	for _, args := range [][]string{{"-f", "jobs/a.yaml"}, {"--file", "jobs/a.json"}, append(flags, "wc in.txt > out")} {
		got := drafted(t, "", args...)
		got.Deadline = got.Deadline.UTC()
		sameSpec(t, got.JobSpec, want)
		if path := got.Sources()[0].Path; path != "jobs/in.txt" {
			t.Errorf("the input is read from %s", path)
		}
	}
}

func TestFlagsOverrideAJobFile(t *testing.T) {
	alone(t)
	write(t, "mine.txt", "", 0o644)
	const file = "command: [old]\ncpus: 2\nmemory: 1G\nenv: [A=1, B=2, PACER_NOT_SET]\ninputs: [absent]\noutputs: [a, b]\ndeadline: null"
	const flags = "--cpus 4 --env B=3 --env PACER_NOT_SET=4 --input mine.txt --output c -- new"
	sameSpec(t, drafted(t, file, strings.Fields("-f - "+flags)...).JobSpec, drafted(t, "", strings.Fields("--memory 1G --env A=1 "+flags)...).JobSpec)
}

func TestPathsFromStdinStartHereOrAtHome(t *testing.T) {
	alone(t)
	t.Setenv("HOME", "home")
	write(t, "a", "", 0o644)
	write(t, "home/b", "", 0o644)
	if got := drafted(t, "command: true\ninputs: [a, ~/b]", "-f", "-").Sources(); len(got) != 2 || got[0].Path != "a" || got[1].Path != "home/b" {
		t.Errorf("got %+v", got)
	}
}

func TestAnInterruptEndsTheWaitForStdin(t *testing.T) {
	silent, w := io.Pipe()
	defer w.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := draftFrom(ctx, silent, "-f", "-"); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestEveryFaultOfAJobFileIsNamedAtOnce(t *testing.T) {
	alone(t)
	write(t, "job.yaml", `dedline: 1h
work: 20
memory: 512
cpus: 0
CPUS: 2
name: [a]
inputs:
  - absent.txt
  - ""
outputs: ../out
env:
  A=B: c
  D: [e]
  PACER_NOT_SET:
command:
  - echo
  - a: b
finish: near
scratch: 0G
deadline:
`, 0o644)
	fails(t, "plan -f job.yaml --retries many",
		`job.yaml:1: unknown key "dedline"; did you mean "deadline"?`, `job.yaml:2: work: "20" is not a duration`,
		`job.yaml:3: memory: "512" is not a size`, "job.yaml:4: cpus is 0", `job.yaml:5: "CPUS" repeats "cpus" on line 4`,
		"job.yaml:6: name is a list", "job.yaml:8: input absent.txt: no such file", "job.yaml:9: a path is empty",
		`job.yaml:10: output "../out"`, "job.yaml:12: a variable's name", "job.yaml:13: D is a list", "job.yaml:14: env: PACER_NOT_SET is not set",
		"job.yaml:17: an item of command is a mapping", `job.yaml:18: finish is "near"`, "job.yaml:19: scratch: it must be at least",
		"job.yaml:20: deadline has no value", `--retries: "many"`)

	for text, why := range map[string]string{
		"name: idle":                  "job.yaml: there is no command",
		"command: ls\nfinish: at":     "job.yaml: --finish at needs a --deadline",
		"command: ls\nenv: [A=1, A=]": "job.yaml:2: A is set twice",
		"version: 2\nstages: []":      "upgrade",
	} {
		write(t, "job.yaml", text, 0o644)
		fails(t, "run -f job.yaml", why)
	}
	fails(t, "run -f absent.yaml", "absent.yaml: no such file")
}
