package hypervisor

import (
	"encoding/xml"
	"path/filepath"
	"slices"
	"testing"

	"libvirt.org/go/libvirtxml"

	"github.com/pacer-vm/pacer/api"
)

func host() *Libvirt {
	return &Libvirt{config: Config{Owner: "me", CPUSet: "0-3"}, boot: bootFiles{"/boot/kernel", "/boot/initramfs", "quiet"}}
}

func guest() Spec {
	return Spec{
		Name: "job-1", Accelerator: api.KVM, Platform: api.Platform{CPUModel: "EPYC", MachineType: "pc-q35-7.2"}, CPUs: 2, Memory: 512 * api.MiB, Limits: Limits{Quota: 0.25, Shares: 700},
		Disks: []Disk{{File: "scratch", Serial: "first"}, {File: "outbox", Serial: "second"}}, Ports: []string{"control", "log"},
	}
}

func parsedDomain(t *testing.T, h *Libvirt, s Spec) (d libvirtxml.Domain) {
	t.Helper()
	p, err := h.portFor(s)
	if err != nil {
		t.Fatal(err)
	}
	built, err := h.domainXML(s, p)
	if err != nil {
		t.Fatal(err)
	}
	text, err := built.Marshal()
	if err == nil {
		err = d.Unmarshal(text)
	}
	if err != nil {
		t.Fatalf("%v in\n%s", err, text)
	}
	return d
}

func markOf(t *testing.T, d libvirtxml.Domain) (namespace, owner string) {
	t.Helper()
	var m struct {
		XMLName xml.Name
		ownerMetadata
	}
	if err := xml.Unmarshal([]byte(d.Metadata.XML), &m); err != nil {
		t.Fatal(err)
	}
	return m.XMLName.Space, m.Owner
}

func TestADomainCarriesItsOwnersMark(t *testing.T) {
	d := parsedDomain(t, host(), guest())
	if namespace, owner := markOf(t, d); namespace != ownerNamespace || owner != "me" || d.Name != "pacer-me-job-1" {
		t.Errorf("%s is marked as %q's in %q", d.Name, owner, namespace)
	}
}

func TestADomainStartsWithItsSizeAndLimits(t *testing.T) {
	d := parsedDomain(t, host(), guest())
	if d.Memory.Value != 512 || d.Memory.Unit != "MiB" || d.VCPU.Value != 2 || d.VCPU.CPUSet != "0-3" {
		t.Errorf("memory %+v, vCPUs %+v", d.Memory, d.VCPU)
	}
	if tune := d.CPUTune; tune.Shares.Value != 700 || 4*tune.GlobalQuota.Value != int64(tune.GlobalPeriod.Value) {
		t.Errorf("shares %v, quota %v in %v", tune.Shares, tune.GlobalQuota, tune.GlobalPeriod)
	}
}

func TestADomainBootsItsKernelOnlyOnce(t *testing.T) {
	h := host()
	d := parsedDomain(t, h, guest())
	if got := (bootFiles{d.OS.Kernel, d.OS.Initrd, d.OS.Cmdline}); got != h.boot {
		t.Errorf("it boots %+v", got)
	}
	if d.OnPoweroff != "destroy" || d.OnReboot != "destroy" || d.OnCrash != "destroy" {
		t.Errorf("on power-off %q, on reboot %q, on crash %q", d.OnPoweroff, d.OnReboot, d.OnCrash)
	}
}

func TestAGuestHasTheHardwareOfItsPlatform(t *testing.T) {
	s := guest()
	if d := parsedDomain(t, host(), s); d.Type != "kvm" || d.CPU.Model.Value != "EPYC" || d.CPU.Model.Fallback != "forbid" || d.OS.Type.Machine != "pc-q35-7.2" {
		t.Errorf("under KVM: type %s, CPU %+v", d.Type, d.CPU)
	}
	s.Accelerator = api.Emulation
	d := parsedDomain(t, host(), s)
	random := slices.Contains(d.CPU.Features, libvirtxml.DomainCPUFeature{Policy: "require", Name: "rdrand"})
	if d.Type != "qemu" || d.CPU.Mode != "custom" || d.CPU.Model == nil || !random {
		t.Errorf("under emulation: type %s, CPU %+v", d.Type, d.CPU)
	}
}

func TestAGuestIsShownNoNestedVirtualisation(t *testing.T) {
	features := parsedDomain(t, host(), guest()).CPU.Features
	for _, flag := range []string{"vmx", "svm"} {
		if !slices.Contains(features, libvirtxml.DomainCPUFeature{Policy: "disable", Name: flag}) {
			t.Errorf("%s is not disabled in %+v", flag, features)
		}
	}
}

func TestAGuestReachesOnlyItsOwnFilesAndNoNetwork(t *testing.T) {
	h, s := host(), guest()
	devices, dir := parsedDomain(t, h, s).Devices, h.guestDir(s.Name)
	if len(devices.Disks) != 2 || len(devices.Channels) != 2 || len(devices.Serials) != 1 ||
		len(devices.Interfaces)+len(devices.Filesystems)+len(devices.Hostdevs)+len(devices.Graphics) > 0 {
		t.Fatalf("its devices are %+v", devices)
	}
	for i, disk := range devices.Disks {
		// A format that was probed would let a guest name a backing file.
		if disk.Driver.Type != "raw" || disk.Source.File.File != filepath.Join(dir, s.Disks[i].File) || disk.Serial != s.Disks[i].Serial {
			t.Errorf("disk %s is %+v from %+v", disk.Serial, disk.Driver, disk.Source.File)
		}
	}
	for i, channel := range devices.Channels {
		if channel.Target.VirtIO.Name != s.Ports[i] || channel.Source.UNIX.Path != filepath.Join(dir, socketFile(s.Ports[i])) {
			t.Errorf("port %+v is at %+v", channel.Target.VirtIO, channel.Source.UNIX)
		}
	}
	if console := devices.Serials[0].Source.UNIX; console.Path != filepath.Join(dir, socketFile(Console)) {
		t.Errorf("the console is at %+v", console)
	}
}

func TestNoTwoDevicesShareAPlace(t *testing.T) {
	devices := parsedDomain(t, host(), guest()).Devices
	slots, names := map[uint]bool{0: true}, map[string]bool{} // the host bridge has slot 0
	claim := func(address *libvirtxml.DomainAddress) {
		if address == nil {
			return
		}
		if slots[*address.PCI.Slot] {
			t.Errorf("slot %d is taken twice", *address.PCI.Slot)
		}
		slots[*address.PCI.Slot] = true
	}
	for _, c := range devices.Controllers {
		claim(c.Address)
	}
	for _, disk := range devices.Disks {
		claim(disk.Address)
		names[disk.Target.Dev] = true
	}
	if len(slots) != 4 || len(names) != 2 {
		t.Errorf("slots %v, disks %v", slots, names)
	}
}

func TestTextInADomainStaysText(t *testing.T) {
	const text = `"'><interface type="user"></interface><!-- & ]]>`
	h, s := host(), guest()
	h.config.Owner, h.boot.cmdline = text, text
	s.Name, s.Ports[0], s.Disks[0].Serial = text, text, text
	d := parsedDomain(t, h, s)
	_, owner := markOf(t, d)
	for _, got := range []string{owner, d.OS.Cmdline, d.Devices.Channels[0].Target.VirtIO.Name, d.Devices.Disks[0].Serial} {
		if got != text {
			t.Errorf("it came back as %q", got)
		}
	}
	if d.Name != h.domainName(text) || len(d.Devices.Interfaces) > 0 {
		t.Errorf("%q has interfaces %+v", d.Name, d.Devices.Interfaces)
	}
}

func TestAVMImageBootsFromAnOverlayWhoseChainIsStated(t *testing.T) {
	s := guest()
	s.OwnKernel, s.Disks[0].Base, s.Disks[1].ReadOnly = true, &Base{"image", api.Raw}, true
	d := parsedDomain(t, host(), s)
	root := d.Devices.Disks[0]
	if d.OS.Kernel != "" || root.Boot == nil || root.Driver.Type != "qcow2" || d.Devices.Disks[1].ReadOnly == nil {
		t.Errorf("it boots %q, and its root is %+v", d.OS.Kernel, root)
	}
	if base := root.BackingStore; base.Format.Type != "raw" || base.BackingStore == nil || base.BackingStore.Format != nil {
		t.Errorf("the chain is %+v", base)
	}
}

func TestAGuestJoinsOnlyANetworkThatIsAllowed(t *testing.T) {
	h, s := host(), guest()
	s.Network = "lab"
	if _, err := h.portFor(s); err == nil {
		t.Error("it joined one that is not")
	}
	h.config.Networks = []string{"lab"}
	if source := parsedDomain(t, h, s).Devices.Interfaces[0].Source; source.Network.Network != "lab" {
		t.Errorf("under the host's daemon it joins %+v", source)
	}
	h.bridges = map[string]string{"lab": "virbr7"}
	if source := parsedDomain(t, h, s).Devices.Interfaces[0].Source; source.Bridge.Bridge != "virbr7" {
		t.Errorf("under a private daemon it joins %+v", source)
	}
}
