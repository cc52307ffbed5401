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

// StartFleet must be called within Isolated. The hosts are named a, b and so on.
func StartFleet(tb testing.TB, servers, hosts int, serverFlags ...string) Fleet {
	const serverIP = "198.51.100.254"
	Run(tb, "ip", "address", "add", serverIP, "dev", "lo")
	f := Fleet{Blobs: tb.TempDir()}
	for i := range servers {
		flags := append([]string{"--blobs", f.Blobs, "--listen", fmt.Sprint(serverIP, ":", 7700+i)}, serverFlags...)
		if i > 0 {
			flags = append(flags, "--join", filepath.Join(f.Servers[0].Dir, "join-token"))
		}
		f.Servers = append(f.Servers, NewServer(tb, flags...).Start())
	}
	awaitClientFiles(tb, f.Servers)
	for i := range hosts {
		name, address, namespace := string(rune('a'+i)), fmt.Sprint("198.51.100.", i+1), filepath.Join(tb.TempDir(), "net")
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
		host := NewAgent(tb, f.Servers[0], "--name", name)
		host.Wrapper = []string{"nsenter", "--net=" + namespace}
		f.Hosts = append(f.Hosts, host.Start())
	}
	return f
}
