// Package programs finds and runs the host's own tools.
package programs

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
)

// Find returns a program's path. It looks in /usr/sbin too, which is on the PATH
// of neither an ordinary user nor a cron job.
func Find(name string) (string, error) {
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed", name)
}

// Output runs a program in dir and returns what it prints, or an error with its
// complaint.
func Output(ctx context.Context, dir, name string, args ...string) (string, error) {
	path, err := Find(name)
	if err != nil {
		return "", err
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir, cmd.Stderr, cmd.Env = dir, &stderr, append(os.Environ(), "LC_ALL=C")
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("running %s: %w: %s", name, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), nil
}
