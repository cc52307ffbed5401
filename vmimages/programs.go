package vmimages

import (
	"bytes"
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// FindGuest returns the path of pacer-guest: beside this program, or else on
// the PATH.
func FindGuest() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	path, err := exec.LookPath(filepath.Join(filepath.Dir(self), "pacer-guest"))
	if err != nil {
		path, err = exec.LookPath("pacer-guest")
	}
	if err != nil {
		return "", fmt.Errorf("pacer-guest is neither beside %s nor on the PATH", self)
	}
	return path, requireStatic(path)
}

// FindBusybox returns the path of the busybox that is a guest's default root.
func FindBusybox() (string, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return "", errors.New("busybox is not installed")
	}
	return path, requireStatic(path)
}

func requireStatic(path string) error {
	program, err := elf.Open(path)
	if err != nil {
		return fmt.Errorf("reading %s: %w", path, err)
	}
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return fmt.Errorf("%s is dynamically linked, and a guest has no libraries", path)
	}
	return nil
}

// run returns a program's output, or an error with what it said.
func run(ctx context.Context, dir, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr, cmd.Env = dir, &stderr, append(os.Environ(), "LC_ALL=C")
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("running %s: %w: %s", program, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return string(out), nil
}
