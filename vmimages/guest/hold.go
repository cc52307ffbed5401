package guest

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// hold keeps the program paused while its guest is saved. The guest's clock stands
// still until it is restored, and the program must not run before that is put right.
type hold struct {
	number  atomic.Int64 // of the host's latest order
	stopped []int        // parents before their children
	ended   chan struct{}
}

// startHold pauses the program, and tells the host so until the hold ends.
func startHold(number int64, control io.Writer, logs *logs) *hold {
	syscall.ForkLock.RLock() // a program that has yet to be started waits for this
	h := &hold{stopped: stopDescendants(os.Getpid()), ended: make(chan struct{})}
	h.number.Store(number)
	go h.announce(control, logs)
	return h
}

func (h *hold) announce(control io.Writer, logs *logs) {
	const pipesDrain, repeat = 20 * time.Millisecond, 200 * time.Millisecond
	for pause := pipesDrain; ; pause = repeat {
		select {
		case <-h.ended:
			return
		case <-time.After(pause):
		}
		logs.mu.Lock()
		held := protocol.Held{Hold: h.number.Load(), Logs: logs.written}
		logs.mu.Unlock()
		_ = protocol.WriteHeld(control, held) // the next one repeats it
	}
}

// end sets the clock, and then lets the program go on.
func (h *hold) end(now time.Time) {
	setClock(now)
	continueAll(h.stopped)
	syscall.ForkLock.RUnlock()
	close(h.ended)
}

// setClock only ever puts the clock forward. An order may have waited, and a clock that has stood still is never ahead.
func setClock(now time.Time) {
	if !now.After(time.Now()) {
		return
	}
	if err := unix.Settimeofday(new(unix.NsecToTimeval(now.UnixNano()))); err != nil {
		fmt.Fprintln(os.Stderr, "The clock cannot be set:", err)
	}
}

// stopDescendants stops every process below root, and returns those that were not
// stopped already. A parent is stopped before its children and continued after them,
// or a shell would take them for jobs that its user had suspended.
func stopDescendants(root int) (stopped []int) {
	seen := map[int]bool{root: true}
	for found := true; found; { // until none has forked since it was listed
		found = false
		for _, p := range listProcesses() {
			if seen[p.id] || !seen[p.parent] {
				continue
			}
			seen[p.id] = true
			found = true
			if !p.stopped {
				_ = unix.Kill(p.id, unix.SIGSTOP) // it may just have ended
				stopped = append(stopped, p.id)
			}
		}
	}
	return stopped
}

func continueAll(stopped []int) {
	for _, id := range slices.Backward(stopped) {
		_ = unix.Kill(id, unix.SIGCONT) // it may have been killed
	}
}

type process struct {
	id, parent int
	stopped    bool
}

// listProcesses returns them by ID, which puts most parents before their children.
func listProcesses() (all []process) {
	for _, dir := range processes() {
		stat, err := os.ReadFile(dir + "/stat")
		if err != nil { // it has ended
			continue
		}
		var p process
		var state string
		afterName := stat[bytes.LastIndexByte(stat, ')')+1:]
		if _, err := fmt.Sscan(string(afterName), &state, &p.parent); err != nil {
			continue
		}
		p.id, _ = strconv.Atoi(filepath.Base(dir)) // it is all digits
		p.stopped = state == "T"
		all = append(all, p)
	}
	slices.SortFunc(all, func(a, b process) int { return a.id - b.id })
	return all
}
