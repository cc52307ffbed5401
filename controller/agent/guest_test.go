package agent

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller/agent/storage"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/hypervisor/fake"
	"github.com/pacer-vm/pacer/internal/wait"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

const bootCPU api.CPUTime = 1

// script is what a guest does. When it returns, the guest powers off.
type script func(*guest)

// guest plays pacer-guest. As in the real one, the program never waits for an
// agent: the ports have goroutines of their own.
type guest struct {
	*fake.Guest
	t        *testing.T
	ports    sync.WaitGroup
	urgent   wait.Signal
	unsent   wait.Signal
	released chan struct{}
	stop     wait.Signal
	onOrder  func(protocol.Order) // for those that the first guests did not know; nil ignores them

	mu     sync.Mutex
	status protocol.Status
	logs   [2][]byte
	sent   protocol.Offsets
}

func perform(t *testing.T, machine *fake.Guest, s script) {
	g := &guest{
		Guest: machine, t: t, urgent: wait.NewSignal(), unsent: wait.NewSignal(), released: make(chan struct{}), stop: wait.NewSignal(),
		status: protocol.Status{Version: protocol.Version},
	}
	defer g.ports.Wait()
	defer g.PowerOff()
	s(g)
}

func computes(work api.CPUTime) script {
	return func(g *guest) {
		g.boot()
		g.work(work)
		g.exit(protocol.Exit{})
	}
}

func neverEnds(g *guest) { computes(1e5)(g) }

func (g *guest) locked(f func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f()
}

func (g *guest) hang() { <-g.Done() }

func (g *guest) say(port, text string) { _, _ = io.WriteString(g.Port(port), text) }

func (g *guest) panics(why string) {
	g.say(hypervisor.Console, "[    2.1] Kernel panic - "+why+"\r\n[    2.2] CPU: 0 PID: 1\r\n")
}

func (g *guest) boot() {
	g.Compute(bootCPU)
	g.serve()
}

func (g *guest) serve() {
	g.ports.Go(g.obey)
	g.ports.Go(g.sendLogs)
	g.ports.Go(func() {
		for g.beat() {
			select {
			case <-g.urgent:
			case <-time.After(200 * time.Millisecond):
			}
		}
	})
}

// beat sends one heartbeat, and reports whether the guest is still there.
func (g *guest) beat() bool {
	var status protocol.Status
	g.locked(func() {
		g.status.Seq++
		status = g.status
	})
	return protocol.Write(g.Port(protocol.ControlPort), status) == nil
}

func (g *guest) announce(change func(*protocol.Status)) {
	g.locked(func() { change(&g.status) })
	g.urgent.Raise()
}

func (g *guest) work(total api.CPUTime) {
	const steps = 200
	for i := 1; i <= steps && g.Compute(total/steps); i++ {
		g.locked(func() { g.status.Progress = new(float64(i) / steps) })
	}
}

func (g *guest) print(stream protocol.Stream, text string) {
	g.locked(func() { g.logs[stream] = append(g.logs[stream], text...) })
	g.unsent.Raise()
}

// printUnheard prints text that is lost on its way to the host.
func (g *guest) printUnheard(stream protocol.Stream, text string) {
	g.locked(func() {
		g.logs[stream] = append(g.logs[stream], text...)
		g.sent[stream] = int64(len(g.logs[stream]))
	})
}

// exit ends the program and waits to be released.
func (g *guest) exit(exit protocol.Exit, outputs ...entry) {
	var seal protocol.Seal
	if len(outputs) > 0 {
		archive := pack(g.t, outputs...)
		seal.Archive = int64(len(archive))
		if err := os.WriteFile(filepath.Join(g.Dir, storage.OutboxFile), archive, 0o600); err != nil {
			g.t.Error(err)
		}
	}
	g.announce(func(s *protocol.Status) {
		seal.Logs = protocol.Offsets{int64(len(g.logs[0])), int64(len(g.logs[1]))}
		s.Exit, s.Sealed = &exit, &seal
	})
	select {
	case <-g.released:
	case <-g.Done():
	}
}

func (g *guest) obey() {
	for orders := protocol.NewReader[protocol.Order](g.Port(protocol.ControlPort)); ; {
		switch order, err := orders.Next(); {
		case err != nil:
			return
		case order.Release:
			close(g.released)
			return
		case order.Stop:
			g.stop.Raise()
		case order.Rewind != nil:
			g.locked(func() { g.sent = *order.Rewind })
			g.unsent.Raise()
		case g.onOrder != nil:
			g.onOrder(order)
		}
	}
}

func (g *guest) sendLogs() {
	for {
		select {
		case <-g.unsent:
		case <-g.Done():
			return
		}
		for _, stream := range []protocol.Stream{protocol.Stdout, protocol.Stderr} {
			chunk := protocol.Chunk{Stream: stream}
			g.locked(func() {
				rest := g.logs[stream][g.sent[stream]:]
				chunk.Offset, chunk.Data = g.sent[stream], rest[:min(len(rest), protocol.MaxChunk)]
				g.sent[stream] += int64(len(chunk.Data))
			})
			if len(chunk.Data) > 0 && protocol.Write(g.Port(protocol.LogPort), chunk) == nil {
				g.unsent.Raise()
			}
		}
	}
}

// entry is a member of an archive.
type entry struct {
	tar.Header
	content string
}

func file(name, content string) entry { return entry{tar.Header{Name: name, Mode: 0o644}, content} }

func pack(t testing.TB, entries ...entry) []byte {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, e := range entries {
		e.Size = int64(len(e.content))
		if err := archive.WriteHeader(&e.Header); err != nil {
			t.Error(err)
		}
		if _, err := io.WriteString(archive, e.content); err != nil {
			t.Error(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Error(err)
	}
	return buffer.Bytes()
}
