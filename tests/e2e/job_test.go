package e2e

import (
	"compress/bzip2"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

func numbers(n int) string {
	var text strings.Builder
	for i := range n {
		fmt.Fprintln(&text, i+1)
	}
	return text.String()
}

func reachesAQuarter(t tenant, flags, script string) {
	id := t.detach(flags, sh(script+"; sleep 1000")...)
	t.until(id, "is a quarter done", func(j api.Job) bool { return j.Progress == 0.25 })
	if job := t.job(0, "job cancel "+id); job.State != api.Cancelled {
		t.Errorf("%+v", job)
	}
}

func TestAJob(t *testing.T) {
	onOneHost(t, map[string]func(tenant){
		"has its streams, environment and exit code": func(t tenant) {
			r := t.pacer(3, "run --env WORD=<a&b>", sh(`echo "$WORD $PACER_TASK_INDEX/$PACER_TASK_COUNT"; seq 50000; echo grumble >&2; exit 3`)...)
			if r.stdout != "<a&b> 0/1\n"+numbers(50000) {
				t.Errorf("stdout has %d bytes and starts %.40q", len(r.stdout), r.stdout)
			}
			t.wantText(r.stderr, "grumble\n", "exited with code 3")
		},
		"takes files in and brings files out": func(t tenant) {
			t.write("data/numbers", numbers(20000), 0o644)
			t.write("tools/pack", "#!/bin/sh\nmkdir out && bzip2 <data/numbers >out/numbers.bz2\n", 0o755)
			job := t.job(0, "run --deadline 5m --work 20s --input data --input tools/pack --output out", "./pack")
			unpacked, err := io.ReadAll(bzip2.NewReader(strings.NewReader(t.read("out/numbers.bz2"))))
			if err != nil || string(unpacked) != numbers(20000) {
				t.Errorf("the output unpacks to %d bytes: %v", len(unpacked), err)
			}
			if job.State != api.Succeeded || !*job.OnTime || job.CPUTime <= 0 || job.Progress != 1 || job.Attempts != 1 {
				t.Errorf("%+v", job)
			}
			t.wantText(t.pacer(0, "job outputs --dir later "+string(job.ID)).stdout, "out/numbers.bz2")
		},
		"keeps odd names and links, reads its stdin, and fills a mounted directory": func(t tenant) {
			deep := strings.Repeat(strings.Repeat("d", 200)+"/", 8) + "end"
			t.write("in/caf\xe9", "latin", 0o644)
			t.write("in/"+deep, "deep", 0o644)
			t.write("volume/stale", "stale", 0o644)
			t.write("o/hidden", "", 0o644)
			t.check(os.Symlink("caf\xe9", filepath.Join(t.dir, "in/link")))
			t.wrapper = []string{"unshare", "--mount", "sh", "-c", `mount --bind volume o && echo hello | "$@"`, "sh"}
			job := t.job(0, "run --stdin --input in --output o --output r", sh(`cat >r; ls -A >>r; mv in o
				mkdir o/sub; ln -s sub o/dir; ln -s nowhere o/dangling; mkfifo o/pipe; echo far >/tmp/far; ln -s /tmp/far o/far`)...)
			t.wantText(job.Reason, `"o/pipe" is left out: it is a fifo`)
			for name, want := range map[string]string{
				"r": "hello\nin\nr\n", "volume/caf\xe9": "latin", "volume/" + deep: "deep", "volume/far": "far\n",
				"volume/.pacer-before-" + string(job.ID) + "/stale": "stale",
			} {
				if got := t.read(name); got != want {
					t.Errorf("%q has %q", name, got)
				}
			}
			for name, want := range map[string]string{"link": "caf\xe9", "dir": "sub", "dangling": "nowhere"} {
				if got, err := os.Readlink(filepath.Join(t.dir, "volume", name)); got != want {
					t.Errorf("%s leads to %q, %v", name, got, err)
				}
			}
		},
		"reports progress itself": func(t tenant) { reachesAQuarter(t, "", "echo 1/4 >$PACER_PROGRESS") },
		"is followed by a pattern": func(t tenant) {
			reachesAQuarter(t, `--progress regex:step.(\d+).of.(\d+)`, `printf 'step 5 of 20\r' >&2`)
		},
		"is followed by its read offset": func(t tenant) {
			t.write("in", strings.Repeat("x", 4000), 0o644)
			reachesAQuarter(t, "--input in --progress input:in", "exec <in; dd bs=1000 count=1 of=/dev/null")
		},
		"has its vCPUs, under a QEMU that is not root": func(t tenant) {
			id := t.detach("--cpus 2", sh("echo cpus=$(nproc); sleep 1000")...)
			defer func() {
				if t.Failed() {
					t.Logf("its log is %q, and job show says:\n%s", t.pacer(anyCode, "job logs "+id).stdout, t.pacer(anyCode, "job show "+id).stdout)
				}
			}()
			rig.Until(t, "its log arrives", func() bool { return t.pacer(0, "job logs "+id).stdout == "cpus=2\n" })
			guests := t.dev.Guests()
			for _, guest := range guests {
				words, _ := guest.CmdLine() // another scenario's guest may just have ended
				if status, _ := guest.NewStatus(); strings.Contains(strings.Join(words, " "), id) && status.UIDs[1] != 0 {
					t.pacer(0, "job cancel "+id)
					return
				}
			}
			t.Errorf("none of %d guests is its own and unprivileged", len(guests))
		},
	})
}

func TestAFault(t *testing.T) {
	onOneHost(t, map[string]func(tenant){
		"a command that does not exist": func(t tenant) {
			t.wantText(t.pacer(127, "run", "bzpi2").stderr, "bzpi2: command not found")
		},
		"a signal": func(t tenant) {
			if job := t.job(139, "run", sh("kill -SEGV $$")...); job.State != api.Failed || job.Signal != "SIGSEGV" || job.OutOfMemory {
				t.Errorf("%+v", job)
			}
		},
		"an output that was not written": func(t tenant) {
			const tooDeep = `mkdir o; cd o; for i in $(seq 16); do mkdir $(printf %0250d 0); cd 0*; done; touch $(printf %0250d 0)`
			said := t.pacer(125, "run --output lost --output o --output kept", sh("echo here >kept; "+tooDeep)...).stderr
			t.wantText(said, "did not write its output lost", "is left out: file name too long")
			t.wantText(t.read("kept"), "here")
		},
		"a kernel panic": func(t tenant) {
			job := t.job(125, "run", sh("echo c >/proc/sysrq-trigger")...)
			t.wantText(job.Reason, "Kernel panic")
			if job.State != api.Failed || job.Attempts != 2 {
				t.Errorf("want it to fail after one retry: %+v", job)
			}
		},
		"garbage on the heartbeat channel": func(t tenant) {
			job := t.job(125, "run --input "+rig.Binary(t, "spin"), "./spin", "-flood", "\x1b[2J{nonsense", "1000000")
			t.wantText(job.Reason, "garbage")
			if job.State != api.Failed {
				t.Errorf("%+v", job)
			}
		},
	})
}
