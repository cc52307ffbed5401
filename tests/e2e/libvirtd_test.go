package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/pacer-vm/pacer/tests/internal/rig"
)

func TestAHungLibvirtdCostsNoResultAndItsHostSaysSo(t *testing.T) {
	t.Parallel()
	dev := onAHostWith(t, "absent")
	user := newTenant(t, dev)
	id := user.detach("--retries 0", ticks("8")...)
	user.untilRunning(id)
	libvirtd := dev.Libvirtd()
	if libvirtd == 0 || syscall.Kill(libvirtd, syscall.SIGSTOP) != nil {
		t.Fatal("there is no private libvirtd to stop")
	}
	wake := func() { _ = syscall.Kill(libvirtd, syscall.SIGCONT) } // the waits show that it worked
	defer wake()

	rig.Until(t, "host list says why the host is faulty", func() bool {
		said := user.pacer(0, "host list")
		return strings.Contains(said.stdout+said.stderr, "faulty: libvirtd is not answering")
	})
	if job := user.job(0, "job wait "+id); job.CPUTime == 0 || user.pacer(0, "job logs "+id).stdout != numbers(8) {
		t.Errorf("want its whole result: %+v", job)
	}
	user.pacer(75, "run", "true")
	wake()
	rig.Until(t, "the host is ready again", func() bool { return strings.Contains(user.pacer(0, "host list").stdout, "ready") })
	user.pacer(0, "run", "true")
}
