package fake

import (
	"io"
	"net"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/hypervisor"
)

// Guest is a guest as its player sees it.
type Guest struct {
	Spec hypervisor.Spec
	Dir  string // holds its disks
	// PowerButton is closed when it has been pressed.
	PowerButton <-chan struct{}

	press func()
	host  *Hypervisor
	done  chan struct{}

	// The rest is under the host's lock.
	state     State
	sample    hypervisor.Sample
	memory    []byte
	computing bool
	rate      api.Rate
	ports     map[string]net.Conn // the guest's end of each that has a peer
}

// Done is closed when the guest has ended. Its player must then return.
func (g *Guest) Done() <-chan struct{} { return g.done }

// PowerOff ends the guest from inside.
func (g *Guest) PowerOff() { g.host.change(g.end) }

func (g *Guest) end() {
	if g.state.Running || g.state.Saved {
		g.halt()
		g.state.Saved = false
		close(g.done)
	}
}

func (g *Guest) halt() {
	g.state.Running = false
	for name := range g.ports {
		g.unplug(name)
	}
}

func (g *Guest) unplug(port string) {
	if conn := g.ports[port]; conn != nil {
		conn.Close()
		delete(g.ports, port)
	}
}

// Port returns the guest's end of a port, or of its console. Reads and writes
// wait while the port has no peer, and fail with ErrGone once the guest has ended.
// A port has no buffer, and is for one reader and one writer.
func (g *Guest) Port(name string) io.ReadWriter { return port{g, name} }

type port struct {
	guest *Guest
	name  string
}

func (p port) Read(data []byte) (n int, err error) {
	err = p.withPeer(func(conn net.Conn) (err error) {
		n, err = conn.Read(data)
		return err
	})
	return n, err
}

func (p port) Write(data []byte) (n int, err error) {
	err = p.withPeer(func(conn net.Conn) error {
		more, err := conn.Write(data[n:])
		n += more
		return err
	})
	return n, err
}

// withPeer tries use on each peer in turn, until it succeeds.
func (p port) withPeer(use func(net.Conn) error) error {
	g := p.guest
	var failed net.Conn
	for {
		var conn net.Conn
		var changed <-chan struct{}
		g.host.locked(func() { conn, changed = g.ports[p.name], g.host.changed })
		if conn != nil && conn != failed {
			if use(conn) == nil {
				return nil
			}
			failed = conn
		}
		select {
		case <-changed:
		case <-g.done:
			return hypervisor.ErrGone
		}
	}
}
