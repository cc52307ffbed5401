package commands

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
)

// errHungUp is why a command's context ended if its session did, or if the system
// asked it to stop. Unlike Ctrl-C, that says nothing of what the user wants of a job.
var errHungUp = errors.New("hung up")

// untilSignal returns a context that Ctrl-C, SIGTERM or a hang-up ends. A SIGHUP
// that is ignored, as under nohup, stays so.
func untilSignal() (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) {
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		select {
		case received := <-signals:
			if received == os.Interrupt {
				cancel(nil)
			} else {
				cancel(errHungUp)
			}
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
}

// surviveBrokenPipes makes a write to a closed stdout or stderr fail, where it would
// end the process, until stop is called.
func surviveBrokenPipes() (stop func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGPIPE)
	return func() { signal.Stop(signals) }
}
