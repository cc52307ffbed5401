package bench

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

// Guests outlive the process that started them, and a signal runs no benchmark's
// clean-up. So a signal ends interrupted, which stops the agents in this process.
var (
	interrupted, interrupt = context.WithCancel(context.Background())
	agents                 sync.RWMutex // each holds it for reading while it runs
)

func TestMain(m *testing.M) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	// Ctrl-C also ends the tee in "make bench | tee", and the next write would end this.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	scratch, err := os.MkdirTemp("", "bench")
	if err == nil {
		err = os.Setenv("TMPDIR", scratch)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}

	ended, code := make(chan int), 0
	go func() { ended <- m.Run() }()
	select {
	case code = <-ended:
	case received := <-signals:
		fmt.Fprintf(os.Stderr, "%v: stopping the guests\n", received)
		interrupt()
		agents.Lock() // for good, so that no other starts
		stopChildren()
		code = 128 + int(received.(syscall.Signal))
	}
	if err := os.RemoveAll(scratch); err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

// stopChildren ends what the benchmarks have started. It waits, since a pacer dev
// takes a while to stop its guests, and dies if it logs to a pipe that has closed.
func stopChildren() {
	told := map[int]bool{}
	for giveUp := time.Now().Add(time.Minute); time.Now().Before(giveUp); time.Sleep(50 * time.Millisecond) {
		all, _ := procfs.AllProcs() // without /proc there is no finding them
		left := false
		for _, process := range all {
			if s, err := process.Stat(); err == nil && s.PPID == os.Getpid() && s.State != "Z" {
				left = true
				if !told[s.PID] {
					told[s.PID] = syscall.Kill(s.PID, syscall.SIGTERM) == nil
				}
			}
		}
		if !left {
			return
		}
	}
}
