package commands

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
)

// errHangup is the cause of a context that SIGHUP or SIGTERM ended. Unlike Ctrl-C,
// those do not mean that the user wants the job cancelled.
var errHangup = errors.New("hung up")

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
				cancel(errHangup)
			}
		case <-ctx.Done():
		}
	}()
	return ctx, func() {
		signal.Stop(signals)
		cancel(nil)
	}
}

// ignoreSIGPIPE makes a write to a closed stdout or stderr fail, where it would
// end the process, until stop is called.
func ignoreSIGPIPE() (stop func()) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGPIPE)
	return func() { signal.Stop(signals) }
}
