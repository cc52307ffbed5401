package agent

import (
	"bytes"
	"context"
	"errors"
	"net"
	"regexp"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/wait"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// What a guest may send. Past a rate it is simply not read, so a flood blocks
// the guest and costs the host nothing.
const (
	statusesPerSecond = 20
	chunksPerSecond   = 1000
	garbageLines      = 64 // on one port, before the guest is given up on
	consoleKept       = 16 << 10
)

// link is the connection to a guest's ports.
type link struct {
	control net.Conn
	ports   []net.Conn
	life    context.Context
	cancel  context.CancelFunc
	readers sync.WaitGroup

	statuses chan protocol.Status
	held     chan protocol.Held
	broken   chan error // why a port is no longer read

	mu      sync.Mutex
	console []byte // its last words
	unshown []byte // what a lease's tenant has yet to be sent
	shows   wait.Signal
}

// connect starts reading a guest's ports. With no logs, that port is left unread.
func connect(ctx context.Context, h driver, name string, logs *logs) (*link, error) {
	l := &link{statuses: make(chan protocol.Status), held: make(chan protocol.Held), broken: make(chan error, 2), shows: wait.NewSignal()}
	ctx, l.cancel = context.WithCancel(ctx)
	for _, port := range []string{hypervisor.Console, protocol.ControlPort, protocol.LogPort} {
		conn, err := h.Dial(ctx, name, port)
		if err != nil {
			l.close()
			return nil, err
		}
		l.ports = append(l.ports, conn)
	}
	l.control, l.life = l.ports[1], ctx
	l.readers.Go(func() { l.readConsole(ctx, l.ports[0]) })
	l.readers.Go(func() { l.broken <- l.readControl(ctx) })
	if logs != nil {
		l.readers.Go(func() { l.broken <- readLogs(ctx, l.ports[2], logs) })
	}
	return l, nil
}

func (l *link) readControl(ctx context.Context) error {
	lines := protocol.NewReader[protocol.Status](l.control)
	return read(ctx, statusesPerSecond, func() error {
		if lines.AtHeld() {
			return passOn(ctx, lines.NextHeld, l.held)
		}
		return passOn(ctx, lines.Next, l.statuses)
	})
}

func passOn[M any](ctx context.Context, next func() (M, error), to chan<- M) error {
	message, err := next()
	if err != nil {
		return err
	}
	select {
	case to <- message:
	case <-ctx.Done():
	}
	return nil
}

func readLogs(ctx context.Context, port net.Conn, logs *logs) error {
	chunks := protocol.NewReader[protocol.Chunk](port)
	return read(ctx, chunksPerSecond, func() error {
		chunk, err := chunks.Next()
		if err != nil {
			return err
		}
		return logs.write(chunk)
	})
}

// read takes a port's lines, no faster than a rate, until one fails or too many are garbage.
func read(ctx context.Context, perSecond int, takeLine func() error) error {
	limit, garbage := rate.NewLimiter(rate.Limit(perSecond), perSecond), 0
	for limit.Wait(ctx) == nil {
		err := takeLine()
		if errors.Is(err, protocol.ErrGarbage) && garbage < garbageLines {
			garbage++
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (l *link) readConsole(ctx context.Context, port net.Conn) {
	buffer, limit := make([]byte, 1024), rate.NewLimiter(consoleKept, 4*consoleKept)
	for {
		n, err := port.Read(buffer)
		l.mu.Lock()
		for _, kept := range []*[]byte{&l.console, &l.unshown} {
			*kept = append((*kept)[max(0, len(*kept)+n-consoleKept):], buffer[:n]...)
		}
		l.mu.Unlock()
		l.shows.Raise()

		if err != nil || limit.WaitN(ctx, n) != nil {
			return
		}
		wait.For(ctx, 5*time.Millisecond) // QEMU sends a byte at a time
	}
}

var lastGasp = regexp.MustCompile(`(?m)(pacer-guest: |Kernel panic - ).*$`)

// crash returns the console's account of why the guest ended, if it has one.
func (l *link) crash() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return clip(string(bytes.TrimSpace(lastGasp.Find(l.console))))
}

// poweredDown reports whether the guest's kernel said that it was turning off.
func (l *link) poweredDown() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return bytes.HasSuffix(bytes.TrimSpace(l.console), []byte("reboot: Power down"))
}

// lastWords adds the console's account to what happened.
func (l *link) lastWords(what string) string {
	if crash := l.crash(); crash != "" {
		return what + ": " + crash
	}
	return what
}

// order does not wait for a guest that is not reading. An order that is lost is
// given again, or can be done without.
func (l *link) order(o protocol.Order) {
	if l.control.SetWriteDeadline(time.Now().Add(50*time.Millisecond)) == nil {
		_ = protocol.Write(l.control, o)
	}
}

func (l *link) close() {
	l.cancel()
	for _, port := range l.ports {
		port.Close()
	}
	l.readers.Wait()
}

// clip makes a guest's text fit to store. Whoever shows it must still escape it.
func clip(text string) string {
	const longest = 300
	return strings.ToValidUTF8(text[:min(len(text), longest)], "?")
}
