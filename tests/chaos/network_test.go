package chaos

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/tests/internal/rig"
)

const (
	outside = 100 // the node that has the bridge, the clients, the hosts and the blobs
	nobody  = 200
	port    = 7420
)

// network gives each server a namespace, on one bridge. A server's node is its index.
// It is only for a test that is rig.Isolated.
type network struct {
	t    *testing.T
	size int
}

func ip(node int) string        { return fmt.Sprint("10.0.0.", node+1) }
func mac(node int) string       { return fmt.Sprintf("02:00:00:00:00:%02x", node+1) }
func namespace(node int) string { return fmt.Sprint("server", node) }

func newNetwork(t *testing.T) network {
	n := network{t, setting(t, "PACER_CHAOS_SERVERS", 3)}
	if n.size < 3 {
		t.Fatalf("%d servers cannot spare one: PACER_CHAOS_SERVERS must be 3 or more", n.size)
	}
	rig.Run(t, "mount", "-t", "tmpfs", "names", "/run") // where ip keeps those of namespaces
	n.do("link add name hub address %s up type bridge", mac(outside))
	n.do("address add %s/24 dev hub", ip(outside))
	for node := range n.size {
		name := namespace(node)
		n.do("netns add %s", name)
		n.do("link add name %s master hub up type veth peer name eth0 address %s netns %[1]s", name, mac(node))
		n.do("-n %s address add %s/24 dev eth0", name, ip(node))
		n.do("-n %s link set eth0 up", name)
		n.do("-n %s link set lo up", name)
	}
	return n
}

func (n network) do(format string, args ...any) {
	n.t.Helper()
	rig.Run(n.t, "ip", strings.Fields(fmt.Sprintf(format, args...))...)
}

// drop loses every packet that one server sends to a node. They go to a wrong
// hardware address, so that the sender is told nothing.
func (n network) drop(from, to int) undo {
	point := func(at int) { n.do("-n %s neighbour replace %s lladdr %s dev eth0", namespace(from), ip(to), mac(at)) }
	point(nobody)
	return func() { point(to) }
}

// cut is drop both ways.
func (n network) cut(a, b int) undo { return all(n.drop(a, b), n.drop(b, a)) }

// bar keeps one server from calling another, whose calls it still answers. Dropping
// packets cannot do that, since TCP needs both ways.
func (n network) bar(from, to int) undo {
	rule := func(verb string) {
		n.do("-n %s rule %s to %s ipproto tcp dport %d blackhole", namespace(from), verb, ip(to), port)
	}
	rule("add")
	return func() { rule("delete") }
}
