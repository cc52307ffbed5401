package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Fleet is servers, and hosts that are each in a network namespace from which only the servers can be reached.
type Fleet struct {
	Servers, Hosts []*Daemon
	Blobs          string // the directory
}

// FleetConfig says what to start.
type FleetConfig struct {
	Servers                 int
	ServerFlags, AgentFlags []string
	AgentWrapper            []string // see Daemon.Wrapper
}

// StartFleet must be called within Isolated. There are two hosts, a and b.
func StartFleet(tb testing.TB, config FleetConfig) Fleet {
	const serverIP = "203.0.113.254"
	Run(tb, "ip", "address", "add", serverIP, "dev", "lo")
	f := Fleet{Blobs: tb.TempDir()}
	for i := range max(1, config.Servers) {
		flags := append([]string{"--blobs", f.Blobs, "--listen", fmt.Sprint(serverIP, ":", 7700+i)}, config.ServerFlags...)
		if i > 0 {
			flags = append(flags, "--join", filepath.Join(f.Servers[0].Dir, "join-token"))
		}
		f.Servers = append(f.Servers, NewServer(tb, flags...).Start())
	}
	awaitClientFiles(tb, f.Servers)
	for i, name := range []string{"a", "b"} {
		address, namespace := fmt.Sprint("203.0.113.", i+1), filepath.Join(tb.TempDir(), "net")
		if err := os.WriteFile(namespace, nil, 0o600); err != nil {
			tb.Fatal(err)
		}
		Run(tb, "unshare", "--net="+namespace, "true")
		tb.Cleanup(func() { Run(tb, "umount", "--lazy", namespace) })
		Run(tb, "sh", "-ec", `
			ip link add "to-$1" up type veth peer uplink netns "$3"
			ip route add "$2" dev "to-$1"
			nsenter --net="$3" sh -ec "ip link set lo up; ip link set uplink up; ip address add $2 peer $4 dev uplink"`,
			"sh", name, address, namespace, serverIP)
		host := NewAgent(tb, f.Servers[0], append([]string{"--name", name}, config.AgentFlags...)...)
		host.Wrapper = append([]string{"nsenter", "--net=" + namespace}, config.AgentWrapper...)
		f.Hosts = append(f.Hosts, host.Start())
	}
	return f
}
