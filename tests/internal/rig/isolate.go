package rig

import (
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"
	"time"
)

const isolatedMark = "PACER_ISOLATED"

// Isolated runs body in a copy of a top-level test that has network, mount and
// process namespaces of its own. However that ends, the kernel takes all that it
// started or mounted with it. Its network is loopback alone. It needs root.
func Isolated(t *testing.T, body func(*testing.T)) {
	t.Helper()
	if os.Getpid() == 1 && os.Getenv(isolatedMark) == t.Name() {
		Run(t, "ip", "link", "set", "lo", "up")
		body(t)
		return
	}
	var limit time.Duration
	if deadline, ok := t.Deadline(); ok {
		limit = time.Until(deadline) - 5*time.Second // the copy's stacks are the ones that tell
	}
	cmd := exec.CommandContext(t.Context(), "unshare", "--net", "--mount", "--pid", "--mount-proc", "--kill-child",
		os.Args[0], "-test.v", "-test.run=^"+regexp.QuoteMeta(t.Name())+"$", "-test.timeout="+limit.String())
	cmd.Env = append(os.Environ(), isolatedMark+"="+t.Name(), "TMPDIR="+t.TempDir())
	cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Run(); err != nil {
		t.Fatalf("running it in namespaces of its own: %v", err)
	}
}

// Run runs a command that must succeed.
func Run(tb testing.TB, name string, args ...string) {
	tb.Helper()
	if said, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		tb.Fatalf("%s %q: %v\n%s", name, args, err, said)
	}
}
