package commands

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/remote"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/render"
)

const detachKey = 0x1d // Ctrl-]

var errDetached = errors.New("detached")

// attach joins stdin and stdout to a lease's console.
func (s *session) attach(c *cli.Context, client *api.Client, lease api.Lease) error {
	if lease.State.Final() {
		return fmt.Errorf("lease %s has ended", lease.ID)
	}
	screen := s.Stdout
	if s.JSON {
		screen = s.Stderr
	}
	s.Say("%s; Ctrl-] detaches", render.LeaseSummary(lease))
	if err := relay(c.Context, client, lease.ID, render.GuestScreen(screen)); !errors.Is(err, errDetached) {
		return err
	}
	lease, err := client.Lease(c.Context, lease.ID)
	if err != nil {
		return err
	}
	s.Say("\n%s", render.LeaseSummary(lease))
	return s.Answer(lease, nil)
}

func relay(ctx context.Context, client *api.Client, id api.JobID, screen io.Writer) error {
	if before, err := term.MakeRaw(int(os.Stdin.Fd())); err == nil { // it fails if stdin is not a terminal
		defer func() { _ = term.Restore(int(os.Stdin.Fd()), before) }()
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	shown := make(chan struct{}, 1)
	go func() { stop(typeKeys(ctx, client, id, shown)) }() // a read of stdin cannot be cancelled, so it ends with the program

	for offset := int64(0); ; {
		next, err := api.Retry(ctx, remote.LongRetryWindow, func() (api.Screen, error) { return client.Screen(ctx, id, offset) })
		if err == nil {
			_, err = screen.Write(next.Data)
		}
		offset = next.Next
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			return err
		case next.Ended:
			return errDetached
		}
		select {
		case shown <- struct{}{}:
		default:
		}
	}
}

// typeKeys sends stdin to the console. When stdin ends, as a pipe does, it waits for
// the console to stop printing and then detaches.
func typeKeys(ctx context.Context, client *api.Client, id api.JobID, shown <-chan struct{}) error {
	const quiet = 2 * time.Second
	for buffer := make([]byte, 4096); ; {
		n, readErr := os.Stdin.Read(buffer)
		keys, _, detach := bytes.Cut(buffer[:n], []byte{detachKey})
		if len(keys) > 0 {
			if err := client.Type(ctx, id, keys); err != nil && !errors.Is(err, api.ErrUnavailable) {
				return err
			}
		}
		for readErr != nil && !detach {
			select {
			case <-shown:
			case <-time.After(quiet):
				detach = true
			}
		}
		if detach {
			return errDetached
		}
	}
}
