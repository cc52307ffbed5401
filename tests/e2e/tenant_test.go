// Package e2e uses Pacer as a tenant and an operator do: real processes, and
// real guests. Its deadlines are generous, because how close Pacer comes to one
// is for the benchmarks to say.
package e2e

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

// tenant types commands in a directory of its own.
type tenant struct {
	*testing.T
	dev     *rig.Daemon
	client  *api.Client
	dir     string
	wrapper []string // a command that pacer is run by
}

func newTenant(t *testing.T, dev *rig.Daemon) tenant {
	return tenant{T: t, dev: dev, client: rig.Client(t, dev.ClientFile()), dir: t.TempDir()}
}

// onOneHost runs scenarios side by side against one pacer dev.
func onOneHost(t *testing.T, scenarios map[string]func(tenant)) {
	dev := rig.NewDev(t).Start()
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scenario(newTenant(t, dev))
		})
	}
}

// command is pacer with the words of line, then -- and program if there is one.
func (t tenant) command(line string, program ...string) *exec.Cmd {
	args := slices.Concat(t.wrapper, []string{rig.Binary(t, "pacer")}, strings.Fields(line))
	if program != nil {
		args = append(append(args, "--"), program...)
	}
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	cmd.Dir = t.dir
	cmd.Env = append(os.Environ(), "PACER_CONFIG="+t.dev.ClientFile(), "GORACE=atexit_sleep_ms=0")
	return cmd
}

type result struct {
	stdout, stderr string
	code           int
}

// pacer runs a command that should exit with code.
func (t tenant) pacer(code int, line string, program ...string) result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := t.command(line, program...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatal(err)
	}
	r := result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
	if r.code != code && code != anyCode {
		t.Fatalf("pacer %s: want exit code %d, got %+v", line, code, r)
	}
	return r
}

const anyCode = -2

func sh(script string) []string { return []string{"sh", "-c", script} }

// job runs a command that prints a job.
func (t tenant) job(code int, line string, program ...string) api.Job {
	t.Helper()
	var job api.Job
	if r := t.pacer(code, line+" --json", program...); json.Unmarshal([]byte(r.stdout), &job) != nil || job.ID == "" {
		t.Fatalf("pacer %s printed no job: %+v", line, r)
	}
	return job
}

// detach submits a job.
func (t tenant) detach(flags string, program ...string) string {
	t.Helper()
	return string(t.job(0, "run --detach "+flags, program...).ID)
}

// until waits for a job to be as described, and fails if it ends otherwise.
func (t tenant) until(id, what string, holds func(api.Job) bool) {
	t.Helper()
	rig.Until(t, "the job "+what, func() bool {
		job, err := t.client.Job(t.Context(), api.JobID(id))
		if err != nil || job.State.Final() && !holds(job) {
			t.Fatalf("waiting until the job %s: %+v, %v", what, job, err)
		}
		return holds(job)
	})
}

func (t tenant) untilRunning(id string) {
	t.Helper()
	t.until(id, "runs", func(j api.Job) bool { return j.State == api.Running && !j.Suspended })
}

func (t tenant) write(name, content string, mode os.FileMode) {
	t.Helper()
	path := filepath.Join(t.dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), mode)); err != nil {
		t.Fatal(err)
	}
}

func (t tenant) read(name string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(t.dir, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func (t tenant) wantText(got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("want %q in:\n%s", part, got)
		}
	}
}
