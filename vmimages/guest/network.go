package guest

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

const dhcpTimeout = 30 * time.Second

// joinNetwork gets an address, and leaves a client running to renew it.
func joinNetwork() error {
	if err := loadModules(protocol.NetworkModulesDir); err != nil {
		return err
	}
	// The client gives up after three requests for an address that it was offered.
	// dnsmasq misses them all while it spends 3 s on each other guest that is booting.
	for giveUp := time.Now().Add(dhcpTimeout); time.Now().Before(giveUp); time.Sleep(time.Second) {
		client := exec.Command("/bin/udhcpc", "-i", "eth0", "-n", "-t", "10", "-T", "1", "-s", "/"+protocol.DHCPScript)
		if err := client.Run(); err == nil {
			return nil
		}
	}
	return fmt.Errorf("no DHCP server on its network gave it an address in %s", dhcpTimeout)
}

// askInterface makes a request of the kernel about a network interface.
func askInterface(name string, command uint, flags uint16) (*unix.Ifreq, error) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq(name)
	if err != nil {
		return nil, err
	}
	request.SetUint16(flags)
	return request, unix.IoctlIfreq(socket, command, request)
}

func raiseLoopback() error {
	if _, err := askInterface("lo", unix.SIOCSIFFLAGS, unix.IFF_UP); err != nil {
		return fmt.Errorf("raising the loopback interface: %w", err)
	}
	return nil
}

// ownAddress returns the IPv4 address of the guest's network card, or "".
func ownAddress() string {
	interfaces, _ := os.ReadDir("/sys/class/net") // then there are none
	for _, i := range interfaces {
		if _, err := os.Stat("/sys/class/net/" + i.Name() + "/device"); err != nil { // it is virtual
			continue
		}
		if answer, err := askInterface(i.Name(), unix.SIOCGIFADDR, 0); err == nil {
			if ip, err := answer.Inet4Addr(); err == nil {
				return netip.AddrFrom4([4]byte(ip)).String()
			}
		}
	}
	return ""
}
