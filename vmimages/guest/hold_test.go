package guest

import (
	"bufio"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestAHoldStopsEveryDescendantAndLeavesStoppedWhatWasStoppedBefore(t *testing.T) {
	root := exec.Command("sh", "-c", `sleep 600 & echo $!; sh -c 'sleep 600 & echo $!; wait' & wait`)
	root.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdout, err := root.StdoutPipe()
	if err == nil {
		err = root.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = syscall.Kill(-root.Process.Pid, syscall.SIGKILL)
		_ = root.Wait()
	})
	lines := bufio.NewReader(stdout)
	nextID := func() int {
		line, _ := lines.ReadString('\n') // any fault shows below
		id, err := strconv.Atoi(strings.TrimSpace(line))
		if err != nil {
			t.Fatal(err)
		}
		return id
	}
	child, grandchild := nextID(), nextID()

	if err := syscall.Kill(child, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	awaitStopped(t, child, true)
	stopped := stopDescendants(root.Process.Pid)
	awaitStopped(t, grandchild, true)
	continueAll(stopped)
	awaitStopped(t, grandchild, false)
	awaitStopped(t, child, true)
}

func awaitStopped(t *testing.T, id int, want bool) {
	t.Helper()
	for range 3000 {
		for _, p := range listProcesses() {
			if p.id == id && p.stopped == want {
				return
			}
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Fatalf("gave up waiting until process %d is stopped: %v", id, want)
}
