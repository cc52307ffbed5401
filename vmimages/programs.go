package vmimages

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/pacer-vm/pacer/internal/programs"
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
	path, err := programs.Find("busybox")
	if err != nil {
		return "", err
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
