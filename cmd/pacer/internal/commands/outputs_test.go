package commands

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

// wantFiles checks the content of every file below the working directory, and "-> TARGET" for every link.
func wantFiles(t *testing.T, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	must(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if target, notLink := os.Readlink(path); notLink == nil {
			got[path] = "-> " + target
		} else if err == nil && !entry.IsDir() {
			got[path] = read(t, path)
		}
		return err
	}))
	if !maps.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func linkFile(c *clustertest.Cluster, name, target string) api.File {
	file := c.File(name, target)
	file.Link = true
	return file
}

func TestAFailedJobsOutputsComeBackAndReplaceNothing(t *testing.T) {
	c, host := withCluster(t)
	write(t, "report", "good", 0o644)
	run := start(t, "run --output report --output bin -- make")
	a := host.Begin()
	tool := c.File("bin/tool", "program")
	tool.Executable = true
	host.Exit(a, 2, c.File("report", "half"), tool)
	aside := fmt.Sprintf("pacer-%s-failed", a.Job)
	run.exits(2).says("they are in " + aside)
	start(t, "job outputs "+string(a.Job)).exits(0).prints(aside + "/report\n")
	start(t, "job outputs "+string(a.Job)+" --dir new").exits(0).prints("report\nbin/tool\n").says("what it wrote is in new/report, new/bin")

	wantFiles(t, map[string]string{
		"report": "good", aside + "/report": "half", aside + "/bin/tool": "program", "new/report": "half", "new/bin/tool": "program",
	})
	if info, err := os.Stat("new/bin/tool"); err != nil || info.Mode()&0o100 == 0 {
		t.Errorf("the tool is %v, %v", info, err)
	}
}

func TestADirectoryIsReplacedWholeAndNoLocalFileIsLost(t *testing.T) {
	c, host := withCluster(t)
	write(t, "runs/out/part-0", "old", 0o644)
	write(t, "runs/out/part-9", "stale", 0o644)
	write(t, "runs/notes", "mine", 0o644)
	must(t, os.Chmod("runs/out", 0o700))
	rerun := func(content string) (*process, api.JobID) {
		run := start(t, "run --output runs/out -- make")
		a := host.Begin()
		host.Exit(a, 0, c.File("runs/out/part-0", content))
		return run.exits(0), a.Job
	}
	run, id := rerun("new")
	before := "runs/out.before-" + string(id)
	run.says("kept as " + before)
	rerun("newer") // which has all that the last had, so that is not kept

	wantFiles(t, map[string]string{"runs/notes": "mine", "runs/out/part-0": "newer", before + "/part-0": "old", before + "/part-9": "stale"})
	if info, err := os.Stat("runs/out"); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("the directory is %v, %v", info, err)
	}
}

func TestARunOfFewerTasksLeavesNoneOfAnEarlierRunsAmongItsOwn(t *testing.T) {
	c, host := withCluster(t)
	write(t, "task/2/a/out", "stale", 0o644)
	write(t, "one/a/out/part-9", "stale", 0o644)
	run := start(t, "run --tasks 2 --output a/out -- make")
	for range 2 {
		a := host.Next()
		host.Exit(a, 0, c.File("a/out/part", fmt.Sprint(a.Index)))
	}
	run.exits(0)
	id := c.List()[0].ID
	start(t, "job outputs --task 1 --dir one", string(id)).exits(0)
	tasks, err := c.Tasks(t.Context(), id)
	must(t, err)
	wantFiles(t, map[string]string{
		"task/0/a/out/part": "0", "task/1/a/out/part": "1", fmt.Sprintf("task.before-%s/2/a/out", id): "stale",
		"one/a/out/part": "1", fmt.Sprintf("one/a/out.before-%s/part-9", tasks[1].ID): "stale",
	})
}

func TestOutputsKeepTheirNamesAndAnyLinkThatShowsNothingElse(t *testing.T) {
	c, host := withCluster(t)
	write(t, "private", "mine", 0o600)
	run := start(t, "run --output o --output r -- make")
	host.Exit(host.Begin(), 0, c.File("o/caf\xe9", "3"), c.File("r", "1"),
		linkFile(c, "o/result", "../r"), linkFile(c, "o/self", "."), linkFile(c, "o/dangling", "/no/such\xe9"),
		linkFile(c, "o/beside", "../private"), linkFile(c, "o/indirect", "self/self/../private"))
	run.exits(0).says("output o/beside is left out: it is a link to ../private", "output o/indirect is left out")
	wantFiles(t, map[string]string{
		"private": "mine", "r": "1", "o/caf\xe9": "3", "o/result": "-> ../r", "o/self": "-> .", "o/dangling": "-> /no/such\xe9",
	})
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
		"out/link/kept": 125,
		"window":        0, // the link is replaced, and not followed
	} {
		run := start(t, "run --output out -- make")
		host.Exit(host.Begin(), 0, linkFile(c, "out/link", outside), c.File(name, "the guest's"))
		run.exits(code)
		if files, kept := names(t, outside), read(t, outside+"/kept"); len(files) != 1 || kept != "mine" {
			t.Fatalf("after %s, outside there are %q, with %q", name, files, kept)
		}
	}
}

func TestADamagedOrMissingOutputLeavesTheOldOnesAndNoAdviceToTryAgain(t *testing.T) {
	c, host := withCluster(t)
	write(t, "report", "yesterday's", 0o644)
	write(t, "chart", "yesterday's", 0o644)
	id := c.Accept(api.JobSpec{Command: []string{"make"}, Outputs: []string{"chart", "report"}}).ID
	output := c.File("report", "today's")
	host.Exit(host.Begin(), 0, c.File("chart", "sound"), output)
	blob := filepath.Join(c.Dir, "blobs", strings.Replace(string(output.Digest), ":", "/", 1))

	write(t, blob, "rotten!", 0o600)
	damaged := start(t, "job outputs "+string(id)).exits(125).says("fetching output report", "is damaged")
	must(t, os.Remove(blob))
	missing := start(t, "job outputs "+string(id)).exits(125).says("fetching output report")
	if said := damaged.stderr.String() + missing.stderr.String(); strings.Contains(said, "pacer job outputs") {
		t.Errorf("it says %s", said)
	}
	wantFiles(t, map[string]string{"report": "yesterday's", "chart": "yesterday's"})
}
