// Package guestlink is an agent's connection to the ports of one running guest. The guest
// is not trusted, so all that it sends is limited in size and rate.
package guestlink

import (
	"context"
	"errors"
	"net"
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
	StatusesPerSecond = 20
	chunksPerSecond   = 1000
	GarbageLines      = 64 // on one port, before the guest is given up on
	ConsoleKept       = 16 << 10
)

// Dialer opens a guest's ports.
type Dialer interface {
	Dial(ctx context.Context, name, port string) (net.Conn, error)
}

// Link is the connection to a guest's ports.
type Link struct {
	Statuses chan protocol.Status
	Held     chan protocol.Held
	Broken   chan error // why a port is no longer read

	console net.Conn
	control net.Conn
	log     net.Conn
	open    context.Context // ends with Close
	cancel  context.CancelFunc
	readers sync.WaitGroup

	mu          sync.Mutex
	consoleTail []byte
	unrelayed   []byte // the part of it that a lease's tenant has yet to be sent
	consoleGrew wait.Signal
}

// Connect starts reading a guest's ports, and gives writeLog each chunk of its logs.
func Connect(ctx context.Context, dialer Dialer, name string, writeLog func(protocol.Chunk) error) (*Link, error) {
	var ports []net.Conn
	for _, port := range []string{hypervisor.Console, protocol.ControlPort, protocol.LogPort} {
		conn, err := dialer.Dial(ctx, name, port)
		if err != nil {
			closeAll(ports...)
			return nil, err
		}
		ports = append(ports, conn)
	}
	ctx, cancel := context.WithCancel(ctx)
	l := &Link{
		Statuses: make(chan protocol.Status), Held: make(chan protocol.Held), Broken: make(chan error, 2),
		console: ports[0], control: ports[1], log: ports[2], open: ctx, cancel: cancel, consoleGrew: wait.NewSignal(),
	}
	l.readers.Go(func() { l.readConsole(ctx) })
	l.readers.Go(func() { l.Broken <- l.readControl(ctx) })
	l.readers.Go(func() { l.Broken <- l.readLogs(ctx, writeLog) })
	return l, nil
}

func (l *Link) readControl(ctx context.Context) error {
	lines := protocol.NewReader[protocol.Status](l.control)
	return read(ctx, StatusesPerSecond, func() error {
		if lines.AtHeld() {
			return forward(ctx, lines.NextHeld, l.Held)
		}
		return forward(ctx, lines.Next, l.Statuses)
	})
}

func forward[M any](ctx context.Context, next func() (M, error), to chan<- M) error {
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

func (l *Link) readLogs(ctx context.Context, write func(protocol.Chunk) error) error {
	chunks := protocol.NewReader[protocol.Chunk](l.log)
	return read(ctx, chunksPerSecond, func() error {
		chunk, err := chunks.Next()
		if err != nil {
			return err
		}
		return write(chunk)
	})
}

// read takes a port's lines, no faster than a rate, until one fails or too many are garbage.
func read(ctx context.Context, perSecond int, takeLine func() error) error {
	limit := rate.NewLimiter(rate.Limit(perSecond), perSecond)
	garbage := 0
	for limit.Wait(ctx) == nil {
		err := takeLine()
		if errors.Is(err, protocol.ErrGarbage) && garbage < GarbageLines {
			garbage++
		} else if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Send does not wait for a guest that is not reading. An order that is lost is
// given again, or can be done without.
func (l *Link) Send(o protocol.Order) {
	if err := l.control.SetWriteDeadline(time.Now().Add(50 * time.Millisecond)); err == nil {
		_ = protocol.Write(l.control, o)
	}
}

// Close returns when nothing more is read or relayed.
func (l *Link) Close() {
	l.cancel()
	closeAll(l.console, l.control, l.log)
	l.readers.Wait()
}

func closeAll(ports ...net.Conn) {
	for _, port := range ports {
		port.Close()
	}
}

// Clip makes a guest's text fit to store. Whoever shows it must still escape it.
func Clip(text string) string {
	const longest = 300
	return strings.ToValidUTF8(text[:min(len(text), longest)], "?")
}
