package layout

import (
	"os"
	"os/exec"
	"testing"
)

// A guest has no C library, and go install has cgo on.
func TestTheGuestIsStaticEvenWithCgo(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", "{{if .CgoFiles}}{{.ImportPath}}{{end}}", module+"cmd/pacer-guest")
	list.Env = append(os.Environ(), "CGO_ENABLED=1")
	if out, err := list.Output(); err != nil || len(out) > 0 {
		t.Errorf("pacer-guest depends on packages that use cgo (%v):\n%s", err, out)
	}
}
