package commands

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

// TestMain lets the test binary stand in for the program, for what needs a process of its own.
func TestMain(m *testing.M) {
	if os.Getenv("PACER_UNDER_TEST") != "" {
		os.Exit(Run(os.Args, os.Stdout, os.Stderr))
	}
	m.Run()
}

// shell is a script in which $PACER_UNDER_TEST is the program.
type shell struct {
	*exec.Cmd
	t      *testing.T
	stderr transcript
}

// newShell takes a script that calls the program pacer.
func newShell(t *testing.T, script string) *shell {
	self, err := os.Executable()
	must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), clustertest.Patience)
	t.Cleanup(cancel)
	s := &shell{t: t, Cmd: exec.CommandContext(ctx, "sh", "-c", strings.ReplaceAll(script, "pacer", `"$PACER_UNDER_TEST"`))}
	s.Env = append(os.Environ(), "PACER_UNDER_TEST="+self, "GORACE=atexit_sleep_ms=0")
	s.Stderr = &s.stderr
	return s
}

func (s *shell) exits(want int) string {
	s.t.Helper()
	if err := s.Wait(); s.ProcessState.ExitCode() != want {
		s.t.Fatalf("%s ended with %v, want %d\nstderr: %s", s.Args[2], err, want, &s.stderr)
	}
	return s.stderr.String()
}

func TestOnlyCtrlCCancelsTheJob(t *testing.T) {
	c, host := withCluster(t)
	for signal, want := range map[syscall.Signal]api.State{syscall.SIGHUP: api.Running, syscall.SIGTERM: api.Running, syscall.SIGINT: api.Cancelled} {
		run := newShell(t, "exec env --default-signal=HUP pacer run -- make") // these tests may be under nohup themselves
		must(t, run.Start())
		a := host.Begin()
		run.stderr.await(t, "accepted job")
		must(t, run.Process.Signal(signal))
		if said := run.exits(130); want == api.Running {
			contains(t, said, "the job goes on", "pacer job wait "+string(a.Job))
		}
		if got := c.Show(a.Job).State; got != want {
			t.Errorf("after %s it is %s", signal, got)
		}
		host.Exit(a, 0)
	}
}

func TestUnderNohupAHangUpChangesNothing(t *testing.T) {
	c, host := withCluster(t)
	run := newShell(t, "exec nohup pacer run --output out -- make")
	must(t, run.Start())
	a := host.Begin()
	must(t, run.Process.Signal(syscall.SIGHUP))
	host.Exit(a, 0, c.File("out", "answer"))
	run.exits(0)
	wantFiles(t, map[string]string{"out": "answer"})
}

func TestABrokenStdoutCostsNeitherTheJobNorItsOutputs(t *testing.T) {
	c, host := withCluster(t)
	r, w, err := os.Pipe()
	must(t, err)
	defer w.Close()
	r.Close()
	for flags, news := range map[string]string{"": "the job goes on", "--output out": "no longer showing the job's log"} {
		run := newShell(t, "exec pacer run "+flags+" -- make")
		run.Stdout = w
		must(t, run.Start())
		a := host.Begin()
		host.Print(a, api.Stdout, 0, "working")
		run.stderr.await(t, news)
		host.Exit(a, 0, c.File("out", "answer"))
		run.exits(125)
		if got := c.Show(a.Job).State; got != api.Succeeded {
			t.Errorf("with %q it is %s", flags, got)
		}
	}
	wantFiles(t, map[string]string{"out": "answer"})
}

func TestStdinReachesTheProgramOrTheUserIsTold(t *testing.T) {
	_, host := withCluster(t)
	write(t, "lines", "a\nb\n", 0o644)
	write(t, "job.yaml", "command: wc", 0o644)
	neverClosed, w, err := os.Pipe()
	must(t, err)
	defer neverClosed.Close()
	defer w.Close()

	for script, want := range map[string]struct {
		stdins []string // of each job
		told   bool
	}{
		"RUN wc <lines":                             {[]string{"a\nb\n"}, false},
		"echo hello | RUN --stdin wc":               {[]string{"hello\n"}, false},
		"echo hello | RUN wc":                       {[]string{""}, true},
		"RUN wc":                                    {[]string{""}, true},
		"RUN wc </dev/null":                         {[]string{""}, false},
		"true | { cat; RUN wc; }":                   {[]string{""}, false},
		"while read x; do RUN wc; done <lines":      {[]string{"", ""}, true},
		"cat lines | while read x; do RUN wc; done": {[]string{"", ""}, true},
		"RUN -f /dev/stdin <job.yaml":               {[]string{""}, false},
	} {
		run := newShell(t, strings.ReplaceAll(script, "RUN", "pacer run --detach"))
		run.Stdin = neverClosed
		must(t, run.Start())
		if said := run.exits(0); strings.Contains(said, "will not get what is on stdin") != want.told {
			t.Errorf("%s says %q", script, said)
		}
		for _, stdin := range want.stdins {
			a := host.Next()
			var got strings.Builder
			if a.Spec.Stdin != "" {
				must(t, host.Input(t.Context(), a.Job, a.Spec.Inputs[0].Blob, &got))
			}
			if got.String() != stdin {
				t.Errorf("%s sends %q", script, &got)
			}
			host.Exit(a, 0)
		}
	}
}
