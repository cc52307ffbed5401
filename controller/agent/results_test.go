package agent

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller/agent/storage"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/programs"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

func TestAJobsLogsOutputsAndResultAreHandedIn(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		long := strings.Repeat("a line of output\n", 10000)
		tool := file("out/tool", "#!/bin/sh\n")
		tool.Mode = 0o755
		job := r.reserved("job", 10, 0, time.Minute, func(g *guest) {
			g.boot()
			g.print(protocol.Stderr, "starting\n")
			g.work(5)
			g.print(protocol.Stdout, long)
			g.exit(protocol.Exit{}, tool, file("answer", "42\n"))
		})
		job.Spec.Outputs = []string{"out", "answer"}
		began := time.Now()
		r.run(job)

		r.await("the live log", func() bool { return r.liveLog(job, api.Stderr) == "starting\n" })
		r.await("a report of progress", func() bool { return r.status(job).Progress > 0.3 })
		if _, ended := r.result(job); ended {
			t.Error("nothing was heard of the job until it ended")
		}

		got := r.awaitSuccess(job)
		r.wantElapsed(began, 6*time.Second)
		if !near(got.CPUTime, 5) || got.Progress != 1 || got.Incomplete || !got.Curve.Valid() || got.StartedAt.Sub(began).Round(time.Second) != time.Second {
			t.Errorf("the result is %+v", got)
		}
		if out, errs := r.content(got.Logs[api.Stdout]), r.content(got.Logs[api.Stderr]); out != long || errs != "starting\n" {
			t.Errorf("stored %d of %d bytes of stdout, and stderr %q", len(out), len(long), errs)
		}
		if len(got.Outputs) != 2 {
			t.Fatalf("the outputs are %+v", got.Outputs)
		}
		for i, want := range []entry{file("answer", "42\n"), tool} {
			if f := got.Outputs[i]; f.Name != want.Name || r.content(f.Blob) != want.content || f.Executable != (want.Mode == 0o755) {
				t.Errorf("output %d is %+v, holding %q", i, f, r.content(f.Blob))
			}
		}
		r.awaitNoGuests()
	})
}

func TestAGuestFindsItsTaskAndInputsOnItsDisk(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job := r.bestEffort("job", func(g *guest) {
			g.boot()
			for _, name := range []string{"work/data", "task.json"} {
				text, err := programs.Output(t.Context(), "", "debugfs", "-R", "cat "+name, filepath.Join(g.Dir, storage.ScratchFile))
				if err != nil {
					t.Error(err)
				}
				g.print(protocol.Stdout, text)
			}
			g.exit(protocol.Exit{})
		})
		r.blobs["sha256:data"] = "input\n"
		job.Spec.Inputs = []api.File{{Name: "data", Blob: api.Blob{Digest: "sha256:data", Size: 6}}}
		job.Spec.Env = map[string]string{"B": "2", "A": "1"}
		r.run(job)
		const want = "input\n" + `{"command":["work"],"env":["A=1","B=2","PACER_TASK_INDEX=0","PACER_TASK_COUNT=1"]`
		if got := r.content(r.awaitSuccess(job).Logs[api.Stdout]); !strings.HasPrefix(got, want) {
			t.Errorf("the guest found %q", got)
		}
	})
}

func TestAnInputThatCannotBeFetchedIsNamed(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job := r.bestEffort("job", neverEnds)
		job.Spec.Inputs = []api.File{{Name: "data", Blob: api.Blob{Digest: "sha256:lost", Size: 6}}}
		r.run(job)
		r.awaitEnd(job, agentapi.Crashed, "fetching input data")
		if r.guest(job).Starts != 0 {
			t.Error("its guest was started without it")
		}
	})
}

func TestAFailedProgramsResultSaysWhy(t *testing.T) {
	for reason, exit := range map[string]protocol.Exit{
		"it exited with code 3":       {Code: 3},
		"it was killed by SIGSEGV":    {Code: 139, Signal: "SIGSEGV"},
		"256 MiB; try --memory 512M":  {Code: 137, Signal: "SIGKILL", OutOfMemory: true},
		"space; try --scratch 16G":    {Code: 1, OutOfDisk: true},
		"work is not in the guest...": {Code: 127, Error: "work is not in the guest" + strings.Repeat(".", 10000)},
	} {
		onRig(t, func(t *testing.T, r *rig) {
			job := r.bestEffort("job", func(g *guest) {
				g.boot()
				g.exit(exit)
			})
			r.run(job)
			got := r.awaitEnd(job, agentapi.Exited, reason)
			if got.ExitCode != exit.Code || got.Signal != exit.Signal || got.OutOfMemory != exit.OutOfMemory || len(got.Reason) > 300 {
				t.Errorf("%s: the result is %+v", reason, got)
			}
		})
	}
}

func TestAHoleInALogIsAskedForAgain(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job := r.bestEffort("job", func(g *guest) {
			g.boot()
			g.printUnheard(protocol.Stdout, "one\n")
			g.print(protocol.Stdout, "two\n")
			g.exit(protocol.Exit{})
		})
		r.run(job)
		if got := r.content(r.awaitSuccess(job).Logs[api.Stdout]); got != "one\ntwo\n" {
			t.Errorf("stdout is %q", got)
		}
	})
}

func TestABadArchiveDoesNotLoseTheExitStatus(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job := r.bestEffort("job", func(g *guest) {
			g.boot()
			g.exit(protocol.Exit{Code: 3}, file("answer", "42"), file(".profile", "unasked"))
		})
		job.Spec.Outputs = []string{"answer"}
		r.run(job)
		got := r.awaitEnd(job, agentapi.Exited, `".profile", which is not one of its output files`)
		if got.ExitCode != 3 || !got.Incomplete || len(got.Outputs) != 1 {
			t.Errorf("the result is %+v", got)
		}
	})
}

func TestAnAttemptThatIsNoLongerWantedLeavesNothingBehind(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job := r.bestEffort("job", neverEnds)
		r.run(job)
		r.awaitStart(job)
		r.assign()
		r.awaitNoGuests()
		if left, err := os.ReadDir(storage.AttemptDir(r.config.Dir, "")); err != nil || len(left) > 0 {
			t.Errorf("left %v, %v", left, err)
		}
		if result, ok := r.result(job); ok {
			t.Errorf("it handed in %+v", result)
		}
	})
}

func TestAStaleListDoesNotStartAnEndedAttemptAgain(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job, next := r.bestEffort("job", computes(1)), r.bestEffort("next", computes(1))
		r.run(job)
		r.awaitSuccess(job)
		r.assign(job, next)
		r.awaitSuccess(next)
		if starts := r.guest(job).Starts; starts != 1 {
			t.Errorf("it started %d times", starts)
		}
	})
}

func TestMaxRunTimeDoesNotThrowAwayAProgramThatEndedInTime(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.config.MaxRunTime = 10 * time.Second
		job := r.bestEffort("job", func(g *guest) {
			g.boot()
			g.work(9)
			g.announce(func(s *protocol.Status) { s.Exit = &protocol.Exit{} })
			g.Compute(3) // packing its outputs
			g.exit(protocol.Exit{})
		})
		r.run(job)
		r.awaitSuccess(job)
	})
}
