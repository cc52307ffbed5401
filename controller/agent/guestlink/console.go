package guestlink

import (
	"bytes"
	"context"
	"regexp"
	"time"

	"golang.org/x/time/rate"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller/agent/retry"
	"github.com/pacer-vm/pacer/internal/wait"
)

func (l *Link) readConsole(ctx context.Context) {
	buffer := make([]byte, 1024)
	limit := rate.NewLimiter(ConsoleKept, 4*ConsoleKept)
	for {
		n, err := l.console.Read(buffer)
		l.mu.Lock()
		for _, kept := range []*[]byte{&l.consoleTail, &l.unrelayed} {
			*kept = append((*kept)[max(0, len(*kept)+n-ConsoleKept):], buffer[:n]...)
		}
		l.mu.Unlock()
		l.consoleGrew.Raise()

		if err != nil || limit.WaitN(ctx, n) != nil {
			return
		}
		wait.For(ctx, 5*time.Millisecond) // QEMU sends a byte at a time
	}
}

var crashLine = regexp.MustCompile(`(?m)(pacer-guest: |Kernel panic - ).*$`)

// Crash returns the console's account of why the guest ended, if it has one.
func (l *Link) Crash() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return Clip(string(bytes.TrimSpace(crashLine.Find(l.consoleTail))))
}

// PoweredDown reports whether the guest's kernel said that it was turning off.
func (l *Link) PoweredDown() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return bytes.HasSuffix(bytes.TrimSpace(l.consoleTail), []byte("reboot: Power down"))
}

// WithCrash adds the console's account to what happened.
func (l *Link) WithCrash(what string) string {
	if Crash := l.Crash(); Crash != "" {
		return what + ": " + Crash
	}
	return what
}

// ConsoleServer is the servers' end of a lease's console.
type ConsoleServer interface {
	Show(ctx context.Context, id api.JobID, data []byte) error
	Keys(ctx context.Context, id api.JobID) ([]byte, error)
}

// RelayConsole joins a lease's console to the servers until the link is closed.
// It is a terminal and not a log: what is shown or typed while no server answers
// is lost.
func (l *Link) RelayConsole(server ConsoleServer, id api.JobID) {
	l.readers.Go(func() { l.relayScreen(server, id) })
	l.readers.Go(func() { l.relayKeys(server, id) })
}

func (l *Link) relayScreen(server ConsoleServer, id api.JobID) {
	for l.open.Err() == nil {
		select {
		case <-l.consoleGrew:
		case <-l.open.Done(): // the end of the console is still to be sent
		}
		l.mu.Lock()
		data := l.unrelayed
		l.unrelayed = nil
		l.mu.Unlock()
		if len(data) > 0 {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(l.open), 2*time.Second)
			_ = server.Show(ctx, id, data)
			cancel()
		}
		wait.For(l.open, 10*time.Millisecond)
	}
}

func (l *Link) relayKeys(server ConsoleServer, id api.JobID) {
	for l.open.Err() == nil {
		_ = retry.Eagerly(l.open, func() error {
			keys, err := server.Keys(l.open, id)
			if err == nil && len(keys) > 0 {
				_, err = l.console.Write(keys)
			}
			return err
		})
	}
}
