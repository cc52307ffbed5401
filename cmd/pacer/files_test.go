package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/api"
)

func names(t *testing.T, dir string) (all []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		all = append(all, entry.Name())
	}
	return all
}

func TestInputsArriveUnderTheirBaseNames(t *testing.T) {
	_, host := withCluster(t)
	write(t, "far/away/tool", "tool", 0o755)
	write(t, "far/data/deep/a, b", "data/deep/a, b", 0o644)
	write(t, "far/data/empty", "", 0o644)
	start(t, "run --detach --input far/away/tool --input far/data/ -- ./tool").exits(0)

	a := host.Next()
	var got []string
	for _, input := range a.Spec.Inputs {
		var content strings.Builder
		must(t, host.Input(t.Context(), a.Job, input.Blob, &content))
		if got = append(got, input.Name+"="+content.String()); input.Executable != (input.Name == "tool") {
			t.Errorf("%s is executable: %v", input.Name, input.Executable)
		}
	}
	if want := []string{"tool=tool", "data/deep/a, b=data/deep/a, b", "data/empty="}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOutputsComeBackEvenFromAFailedJob(t *testing.T) {
	c, host := withCluster(t)
	write(t, "report", "yesterday's, which is longer", 0o644)
	run := start(t, "run --output report --output bin -- make")
	a := host.Begin()
	tool := c.File("bin/tool", "program")
	tool.Executable = true
	host.Exit(a, 2, c.File("report", "today's"), tool)
	run.exits(2)
	start(t, "job outputs "+string(a.Job)+" --dir new/place").exits(0).prints("report\nbin/tool\n")

	for _, dir := range []string{".", "new/place"} {
		info, err := os.Stat(dir + "/bin/tool")
		must(t, err)
		if report := read(t, dir+"/report"); report != "today's" || info.Mode()&0o100 == 0 {
			t.Errorf("in %s the report is %q, and the tool has mode %v", dir, report, info.Mode())
		}
	}
}

func TestNoOutputIsWrittenOutsideTheDirectory(t *testing.T) {
	c, host := withCluster(t)
	outside := t.TempDir()
	write(t, outside+"/kept", "mine", 0o644)
	must(t, os.Symlink(outside, "door"))
	must(t, os.Symlink(outside+"/kept", "window"))
	here, err := os.Getwd()
	must(t, err)
	up, err := filepath.Rel(here, outside)
	must(t, err)

	for name, code := range map[string]int{
		up + "/kept": 125, "sub/../" + up + "/new": 125, outside + "/kept": 125, "door/kept": 125, "door/sub/new": 125,
		"window": 0, // the link is replaced, and not followed
	} {
		run := start(t, "run -- make")
		host.Exit(host.Begin(), 0, c.File(name, "the guest's"))
		if run.exits(code); code != 0 {
			run.says("fetching output " + name)
		}
		if files, kept := names(t, outside), read(t, outside+"/kept"); len(files) != 1 || kept != "mine" {
			t.Fatalf("after %s, outside there are %q, with %q", name, files, kept)
		}
	}
}

func TestADamagedOutputLeavesTheOldFileAndNoOther(t *testing.T) {
	c, host := withCluster(t)
	write(t, "report", "yesterday's", 0o644)
	id := c.Accept(api.JobSpec{Command: []string{"make"}}).ID
	output := c.File("report", "today's")
	host.Exit(host.Begin(), 0, output)
	write(t, filepath.Join(c.Dir, "blobs", strings.Replace(string(output.Digest), ":", "/", 1)), "rotten!", 0o600)

	fails(t, "job outputs "+string(id), "fetching output report", "is damaged")
	if files, report := names(t, "."), read(t, "report"); len(files) != 1 || report != "yesterday's" {
		t.Errorf("there are %q, with %q", files, report)
	}
}
