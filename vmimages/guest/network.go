package guest

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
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

// rejoinNetwork has udhcpc give up its address and then ask for one.
func (ownSystem) rejoinNetwork() {
	for _, dir := range processes() {
		if name, _ := os.ReadFile(dir + "/comm"); string(name) == "udhcpc\n" { // a process may just have ended
			id, _ := strconv.Atoi(filepath.Base(dir)) // it is all digits
			_ = unix.Kill(id, unix.SIGUSR2)
			time.Sleep(50 * time.Millisecond) // or the lower signal would overtake it
			_ = unix.Kill(id, unix.SIGUSR1)
		}
	}
}

// rejoinNetwork takes the card down and up, after which the image's own DHCP client starts over.
func (imageSystem) rejoinNetwork() {
	for _, card := range networkCards() {
		if state, err := askInterface(card, unix.SIOCGIFFLAGS, 0); err == nil {
			_, _ = askInterface(card, unix.SIOCSIFFLAGS, state.Uint16()&^unix.IFF_UP) // the worst is that it keeps its address
			_, _ = askInterface(card, unix.SIOCSIFFLAGS, state.Uint16())
		}
	}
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

// networkCards names the interfaces that are not virtual.
func networkCards() (names []string) {
	devices, _ := filepath.Glob("/sys/class/net/*/device") // the pattern is valid
	for _, device := range devices {
		names = append(names, filepath.Base(filepath.Dir(device)))
	}
	return names
}

// ownAddress returns the IPv4 address of the guest's network card, or "".
func ownAddress() string {
	for _, card := range networkCards() {
		if answer, err := askInterface(card, unix.SIOCGIFADDR, 0); err == nil {
			if ip, err := answer.Inet4Addr(); err == nil {
				return netip.AddrFrom4([4]byte(ip)).String()
			}
		}
	}
	return ""
}
