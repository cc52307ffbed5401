package rig

import (
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/vmimages"
)

const isolatedMark = "PACER_ISOLATED"

// Isolated runs body in a copy of a top-level test or benchmark that has network, mount and
// process namespaces of its own. However that ends, the kernel takes all that it
// started or mounted with it. Its network is loopback alone. It needs root.
func Isolated[T testing.TB](t T, body func(T)) {
	t.Helper()
	if os.Getppid() == 1 && os.Getenv(isolatedMark) == t.Name() {
		Run(t, "ip", "link", "set", "lo", "up")
		body(t)
		return
	}
	if err := vmimages.FetchKernel(t.Context(), vmimages.CacheDir()); err != nil { // while there is still a network
		t.Fatal(err)
	}
	itself := "^" + regexp.QuoteMeta(t.Name()) + "$"
	args := []string{"-test.run=^$", "-test.bench=" + itself, "-test.benchtime=1x"}
	if test, ok := testing.TB(t).(*testing.T); ok {
		args = []string{"-test.run=" + itself}
		if deadline, ok := test.Deadline(); ok { // the copy's stacks are the ones that tell
			args = append(args, "-test.timeout="+(time.Until(deadline)-5*time.Second).String())
		}
	}
	// The shell stays as process 1, and reaps the guests, which libvirt would otherwise wait for.
	unshare := []string{"--net", "--mount", "--pid", "--mount-proc", "--kill-child", "sh", "-c", `"$@"; exit`, "sh", os.Args[0], "-test.v"}
	cmd := exec.CommandContext(t.Context(), "unshare", append(unshare, args...)...)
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
