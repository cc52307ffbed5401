package e2e

import (
	"os"
	"testing"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

func TestAJobKeepsItsScratchSpaceBesideAGuestThatFillsTheDisk(t *testing.T) {
	t.Parallel()
	dev := rig.NewDev(t, "--label", "Disk=small")
	if err := os.MkdirAll(dev.Dir+"/agent", 0o700); err != nil {
		t.Fatal(err)
	}
	// The agent has a small file system, which only the daemon sees.
	dev.Wrapper = []string{"unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=1500m,mode=700 none "$0" && exec "$@"`, dev.Dir + "/agent"}
	user := newTenant(t, dev.Start())

	const script = `until [ -e /tmp/go ]; do sleep 0.2; done; dd if=/dev/zero of=big bs=1M count=290 conv=fsync`
	id := user.detach("--deadline 10m --work 30s --duration 4m --scratch 300M --require disk=small", sh(script)...)
	user.untilRunning(id)
	hog := user.detach("--retries 0", sh("cat /dev/zero >filler; sleep 600")...)
	user.until(hog, "is stopped", func(j api.Job) bool { return j.State.Final() })
	user.pacer(0, "job exec "+id, "touch", "/tmp/go")

	if job := user.job(0, "job wait "+id); job.OnTime == nil || !*job.OnTime {
		t.Errorf("want it on time: %+v", job)
	}
	user.wantText(user.pacer(0, "job show "+hog).stdout, "no more disk space to lend", "--scratch")
	user.wantText(user.pacer(75, "run --scratch 2G", "true").stderr, "of disk")
}
