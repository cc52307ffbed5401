package hypervisor

import (
	"encoding/xml"
	"fmt"
	"path/filepath"

	"libvirt.org/go/libvirtxml"

	"github.com/pacer-vm/pacer/api"
)

const markNamespace = "https://github.com/pacer-vm/pacer"

// mark is the metadata that says whose a domain is.
type mark struct {
	Owner string `xml:"owner,attr"`
}

func (h *Libvirt) domainName(guest string) string { return "pacer-" + h.config.Owner + "-" + guest }

// domainXML describes a guest with only the devices that it uses. No text of a
// tenant's is in it.
func (h *Libvirt) domainXML(s Spec) (string, error) {
	owner, err := xml.Marshal(struct {
		XMLName   xml.Name `xml:"pacer:guest"`
		Namespace string   `xml:"xmlns:pacer,attr"`
		mark
	}{Namespace: markNamespace, mark: mark{h.config.Owner}})
	if err != nil {
		return "", err
	}
	d := libvirtxml.Domain{
		Type:     "kvm",
		Name:     h.domainName(s.Name),
		Metadata: &libvirtxml.DomainMetadata{XML: string(owner)},
		Memory:   &libvirtxml.DomainMemory{Value: uint(s.Memory / api.MiB), Unit: "MiB"},
		VCPU:     &libvirtxml.DomainVCPU{Value: uint(s.CPUs), CPUSet: h.config.CPUSet},
		CPUTune:  s.Limits.tuning(),
		OS: &libvirtxml.DomainOS{
			Type:   &libvirtxml.DomainOSType{Type: "hvm", Arch: "x86_64", Machine: "q35"},
			Kernel: h.boot.kernel, Initrd: h.boot.initramfs, Cmdline: h.boot.cmdline,
		},
		Features:   &libvirtxml.DomainFeatureList{ACPI: &libvirtxml.DomainFeature{}}, // to power off, and for a second vCPU
		CPU:        &libvirtxml.DomainCPU{Mode: "host-passthrough"},
		OnPoweroff: "destroy", OnReboot: "destroy", OnCrash: "destroy",
		Devices: h.devices(s),
	}
	if s.Accelerator == api.Emulation {
		d.Type = "qemu"
		// The oldest model that runs x86-64-v2 programs. Without RDRAND a guest
		// would stall at its first call for random numbers.
		d.CPU = &libvirtxml.DomainCPU{
			Mode: "custom", Check: "none", Model: &libvirtxml.DomainCPUModel{Value: "Nehalem"},
			Features: []libvirtxml.DomainCPUFeature{{Policy: "require", Name: "rdrand"}},
		}
	}
	return d.Marshal()
}

func (h *Libvirt) devices(s Spec) *libvirtxml.DomainDeviceList {
	socket := func(port string) *libvirtxml.DomainChardevSource {
		path := filepath.Join(h.guestDir(s.Name), socketFile(port))
		return &libvirtxml.DomainChardevSource{UNIX: &libvirtxml.DomainChardevSourceUNIX{Mode: "bind", Path: path}}
	}
	// Left to itself, libvirt puts each device behind a bridge that the guest
	// must probe at every boot.
	var slot uint
	onRootBus := func() *libvirtxml.DomainAddress {
		slot++
		return &libvirtxml.DomainAddress{PCI: &libvirtxml.DomainAddressPCI{Slot: new(slot + 1)}}
	}
	devices := &libvirtxml.DomainDeviceList{
		Controllers: []libvirtxml.DomainController{{Type: "usb", Model: "none"}, {Type: "virtio-serial", Address: onRootBus()}},
		MemBalloon:  &libvirtxml.DomainMemBalloon{Model: "none"},
		// A socket and not a file, which a guest could grow without limit.
		Serials: []libvirtxml.DomainSerial{{Source: socket(Console)}},
	}
	for _, port := range s.Ports {
		devices.Channels = append(devices.Channels, libvirtxml.DomainChannel{
			Source: socket(port),
			Target: &libvirtxml.DomainChannelTarget{VirtIO: &libvirtxml.DomainChannelTargetVirtIO{Name: port}},
		})
	}
	for i, disk := range s.Disks {
		devices.Disks = append(devices.Disks, libvirtxml.DomainDisk{
			Device: "disk",
			// A guest does not outlive its host, so its flushes need not reach
			// the platter. A full host disk is an I/O error, not a paused guest.
			Driver: &libvirtxml.DomainDiskDriver{Name: "qemu", Type: "raw", Cache: "unsafe", ErrorPolicy: "report"},
			Source: &libvirtxml.DomainDiskSource{File: &libvirtxml.DomainDiskSourceFile{File: filepath.Join(h.guestDir(s.Name), disk.File)}},
			Target: &libvirtxml.DomainDiskTarget{Dev: fmt.Sprintf("vd%c", 'a'+i), Bus: "virtio"},
			Serial: disk.Serial, Address: onRootBus(),
		})
	}
	return devices
}
