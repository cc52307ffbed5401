package guest

import (
	"errors"
	"os/exec"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// watched has the children, beside the program, whose status someone is waiting for.
var watched = struct {
	sync.Mutex
	statuses map[int]chan unix.WaitStatus
}{statuses: map[int]chan unix.WaitStatus{}}

// reapUntil reaps every child until one has ended. A separate reaper of orphans would steal that
// one's status, and so this loop passes on those that it takes from others.
func reapUntil(program int) (unix.WaitStatus, unix.Rusage) {
	for {
		var status unix.WaitStatus
		var used unix.Rusage
		pid, err := unix.Wait4(-1, &status, 0, &used)
		if pid == program || errors.Is(err, unix.ECHILD) {
			return status, used
		}
		passOn(pid, status)
	}
}

func passOn(pid int, status unix.WaitStatus) {
	watched.Lock()
	defer watched.Unlock()
	if waiting, is := watched.statuses[pid]; is {
		waiting <- status
		delete(watched.statuses, pid)
	}
}

// startWatched starts a command, and returns a wait for it that works whether or not reapUntil is running.
func startWatched(cmd *exec.Cmd) (wait func() unix.WaitStatus, err error) {
	watched.Lock()
	defer watched.Unlock()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	pid, passed := cmd.Process.Pid, make(chan unix.WaitStatus, 1)
	watched.statuses[pid] = passed
	return func() unix.WaitStatus {
		defer func() { _ = cmd.Process.Release() }() // it cannot fail on Linux
		var status unix.WaitStatus
		if reaped, _ := unix.Wait4(pid, &status, 0, nil); reaped == pid {
			passOn(pid, status)
		}
		return <-passed
	}, nil
}

func exitOf(status unix.WaitStatus) protocol.Exit {
	if status.Signaled() {
		return protocol.Exit{Code: 128 + int(status.Signal()), Signal: unix.SignalName(status.Signal())}
	}
	return protocol.Exit{Code: status.ExitStatus()}
}
