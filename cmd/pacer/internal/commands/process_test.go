package commands

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/internal/clustertest"
)

var must = clustertest.Check

// alone gives a test an empty working directory, and no cluster.
func alone(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("PACER_CONFIG", filepath.Join(t.TempDir(), "client.yaml"))
	t.Setenv("PACER_CACHE_DIR", t.TempDir())
}

func withCluster(t *testing.T) (*clustertest.Cluster, *clustertest.Host) {
	t.Helper()
	alone(t)
	c := clustertest.Start(t)
	t.Setenv("PACER_CONFIG", c.ClientFile)
	return c, c.AddHost()
}

// process is one run of the program, beside the test.
type process struct {
	t              *testing.T
	line           string
	stdout, stderr transcript
	interrupt      context.CancelFunc
	done           chan struct{}
	code           int
}

// start runs the words of line, and then more as they are.
func start(t *testing.T, line string, more ...string) *process {
	p := &process{t: t}
	p.launch(&p.stdout, &p.stderr, line, more)
	return p
}

func (p *process) launch(stdout, stderr io.Writer, line string, more []string) {
	args := append(strings.Fields("pacer "+line), more...)
	ctx, cancel := context.WithTimeout(p.t.Context(), clustertest.Patience)
	p.line = fmt.Sprintf("%q", args)
	p.interrupt = cancel
	p.done = make(chan struct{})
	go func() {
		defer close(p.done)
		defer cancel()
		p.code = newSession(stdout, stderr).main(ctx, args)
	}()
	p.t.Cleanup(func() { <-p.done })
}

// exits waits for the end, and checks the exit code.
func (p *process) exits(want int) *process {
	p.t.Helper()
	<-p.done
	if p.code != want {
		p.t.Fatalf("%s exited %d, want %d\nstdout: %s\nstderr: %s", p.line, p.code, want, &p.stdout, &p.stderr)
	}
	return p
}

// says checks stderr.
func (p *process) says(phrases ...string) *process {
	p.t.Helper()
	contains(p.t, p.stderr.String(), phrases...)
	return p
}

// prints checks stdout.
func (p *process) prints(phrases ...string) *process {
	p.t.Helper()
	contains(p.t, p.stdout.String(), phrases...)
	return p
}

func contains(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("%q is not in %q", phrase, text)
		}
	}
}

// printed returns stdout, which must be one JSON value and nothing else.
func printed[T any](p *process) (value T) {
	p.t.Helper()
	if err := json.Unmarshal([]byte(p.stdout.String()), &value); err != nil {
		p.t.Fatalf("%s: %v in %q", p.line, err, &p.stdout)
	}
	return value
}

func write(t *testing.T, path, text string, mode os.FileMode) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), mode))
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}
