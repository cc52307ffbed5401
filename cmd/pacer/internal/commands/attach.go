package commands

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/pacer-vm/pacer/api"
)

const detachKey = 0x1d // Ctrl-]

var errDetached = errors.New("detached")

// attach joins stdin and stdout to a lease's console.
func (s *session) attach(c *cli.Context, client *api.Client, lease api.Lease) error {
	if lease.State.Final() {
		return fmt.Errorf("lease %s has ended", lease.ID)
	}
	screen := s.stdout
	if s.json {
		screen = s.stderr
	}
	if width(screen) > 0 {
		screen = &screenWriter{terminal: screen}
	}
	s.say("%s; Ctrl-] detaches", leaseSummary(lease))
	if err := relay(c.Context, client, lease.ID, screen); !errors.Is(err, errDetached) {
		return err
	}
	lease, err := client.Lease(c.Context, lease.ID)
	if err != nil {
		return err
	}
	s.say("\n%s", leaseSummary(lease))
	return answer(s.console, lease, nil)
}

func relay(ctx context.Context, client *api.Client, id api.JobID, screen io.Writer) error {
	if before, err := term.MakeRaw(int(os.Stdin.Fd())); err == nil { // or it is not a terminal
		defer func() { _ = term.Restore(int(os.Stdin.Fd()), before) }()
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	shown := make(chan struct{}, 1)
	go func() { stop(typeKeys(ctx, client, id, shown)) }() // a read of stdin cannot be called off, so it ends with the program

	for offset := int64(0); ; {
		next, err := api.Retry(ctx, longer, func() (api.Screen, error) { return client.Screen(ctx, id, offset) })
		if err == nil {
			_, err = screen.Write(next.Data)
		}
		switch offset = next.Next; {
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

// typeKeys sends stdin to the console. At its end, as of a pipe, it waits for the
// console to fall quiet.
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

var (
	// sequence is what a terminal takes as one command, or the start of one: a
	// control sequence, a string such as a title, or a short escape.
	sequence = regexp.MustCompile(`^\x1b(\[[0-?]*[ -/]*([@-~]|$)|[]PX^_][^\x07\x1b]*(\x07|\x1b\\|\x1b?$)|[ -/]*([0-~]|$))`)
	// unfinished is such a start.
	unfinished = regexp.MustCompile(`^\x1b(\[[0-?]*[ -/]*|[]PX^_][^\x07\x1b]*\x1b?|[ -/]*)$`)
	// drawing are the commands that only move the cursor and draw.
	drawing = regexp.MustCompile(`^\x1b(\[[0-9;:]*[@A-HJ-MPSTXdfmr]|\[\?(1|7|25|1049)[hl]|[78DEM=>]|\([B0])$`)
)

// screenWriter shows an interactive guest on a terminal. It may draw there, but
// whatever could make the terminal answer, or reach its title or clipboard, is
// left out.
type screenWriter struct {
	terminal io.Writer
	held     []byte // the start of a command or a character
}

func (w *screenWriter) Write(data []byte) (int, error) {
	const longest = 256 // of a command worth waiting for
	var out bytes.Buffer
	rest := slices.Concat(w.held, data)
	for utf8.FullRune(rest) && (rest[0] != '\x1b' || len(rest) > longest || !unfinished.Match(rest)) {
		if command := sequence.Find(rest); command != nil {
			out.Write(drawing.Find(command))
			rest = rest[len(command):]
			continue
		}
		r, size := utf8.DecodeRune(rest)
		if text := string(r); escape(text, "\a\b\t\n\r") == text {
			out.WriteString(text)
		}
		rest = rest[size:]
	}
	w.held = bytes.Clone(rest)
	_, err := w.terminal.Write(out.Bytes())
	return len(data), err
}
