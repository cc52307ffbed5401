package hypervisor

import (
	"context"
	"fmt"

	"github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// findNetworks checks that the host's libvirtd runs each network that is
// allowed. A private daemon's guests are plugged into those networks' bridges.
func (h *Libvirt) findNetworks(ctx context.Context) error {
	h.bridges = map[string]string{}
	for _, name := range h.config.Networks {
		err := once(ctx, systemDaemon{}, func(rpc *libvirt.Libvirt) error {
			network, err := rpc.NetworkLookupByName(name)
			if err != nil {
				return err
			}
			active, err := rpc.NetworkIsActive(network)
			if err == nil && active == 0 {
				return fmt.Errorf("it is not active: try virsh net-start %s, and net-autostart so that it is after a reboot", name)
			}
			if err == nil && h.private() {
				h.bridges[name], err = rpc.NetworkGetBridgeName(network)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("finding the network %q in the host's libvirtd: %w", name, err)
		}
	}
	return nil
}

func (h *Libvirt) networkSource(name string) *libvirtxml.DomainInterfaceSource {
	if bridge, ok := h.bridges[name]; ok {
		return &libvirtxml.DomainInterfaceSource{Bridge: &libvirtxml.DomainInterfaceSourceBridge{Bridge: bridge}}
	}
	return &libvirtxml.DomainInterfaceSource{Network: &libvirtxml.DomainInterfaceSourceNetwork{Network: name}}
}
