package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

func TestAServerStartsOnAFullBlobStoreAndAResultWaitsForRoom(t *testing.T) {
	t.Parallel()
	store := t.TempDir()
	dev := rig.NewDev(t, "--blobs", store).Start()
	dev.Signal(syscall.SIGTERM)
	// The store moves to a small file system, which only the daemon sees.
	const fill = `cd "$0" && mount -t tmpfs -o size=1m none "$0" && cp -a . "$0" && ! cat /dev/zero >"$0/filler" && exec "$@"`
	dev.Wrapper = []string{"unshare", "--mount", "sh", "-c", fill, store}
	user := newTenant(t, dev.Start())

	id := user.detach("--retries 0 --output answer", sh("echo 42 >answer; echo done")...)
	user.until(id, "says what it waits for", func(j api.Job) bool { return strings.Contains(j.WaitingFor, "room in the blob store") })
	if err := os.Remove(filepath.Join(fmt.Sprintf("/proc/%d/root", dev.PID()), store, "filler")); err != nil {
		t.Fatal(err)
	}
	if job := user.job(0, "job wait "+id); len(job.Outputs) != 1 || job.WaitingFor != "" || user.pacer(0, "job logs "+id).stdout != "done\n" {
		t.Errorf("want its whole result: %+v", job)
	}
}
