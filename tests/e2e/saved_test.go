package e2e

import (
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

func TestARestoredProgramNeverSeesAWrongClockAndIsHeardToItsCancellation(t *testing.T) {
	t.Parallel()
	dev := rig.NewDev(t, "--memory", "400M").Start()
	user := newTenant(t, dev)
	// It prints each second that its clock shows.
	unreserved := user.detach("--retries 0", sh(`trap 'echo last words; exit' TERM
		while :; do now=$(date +%s); [ $now = "$last" ] || echo $now; last=$now; done`)...)
	user.until(unreserved, "has used some CPU", func(j api.Job) bool { return j.CPUTime > 1 })
	reserved := user.detach("--deadline 5m --work 5s", "sleep", "4")
	user.untilRunning(reserved)
	savedBy, used := time.Now().Unix(), user.job(0, "job show "+unreserved).CPUTime

	dev.Signal(syscall.SIGKILL)
	dev.Start()
	user.pacer(0, "job wait "+reserved)
	user.until(unreserved, "runs on", func(j api.Job) bool { return j.CPUTime > used+2 })
	user.pacer(0, "job cancel "+unreserved)
	var log string
	rig.Until(t, "its log is complete", func() bool {
		log = user.pacer(0, "job logs "+unreserved).stdout
		return strings.HasSuffix(log, "last words\n")
	})

	// A clock that went on from where it was saved would show the seconds that it was away.
	var last int64
	for line := range strings.Lines(strings.TrimSuffix(log, "last words\n")) {
		last, _ = strconv.ParseInt(strings.TrimSpace(line), 10, 64)
		if last > savedBy && last < savedBy+3 {
			t.Errorf("it saw %d, when it was on disk:\n%s", last, log)
		}
	}
	if last < savedBy+3 || last > time.Now().Unix() {
		t.Errorf("it was saved by %d, and its clock never caught up:\n%s", savedBy, log)
	}
}
