package hypervisor

import (
	"cmp"
	"reflect"
	"testing"

	"libvirt.org/go/libvirtxml"

	"github.com/pacer-vm/pacer/api"
)

func TestAHostOffersItsUsableModelsAndItsMachineTypesBestFirst(t *testing.T) {
	var host libvirtxml.Caps
	var guest libvirtxml.DomainCaps
	if err := cmp.Or(host.Unmarshal(`<capabilities><host><cpu><vendor>AMD</vendor></cpu></host><guest><arch name="x86_64">
		<machine>pc-q35-2.9</machine><machine>pc-i440fx-7.2</machine><machine>pc-q35-2.12</machine><machine canonical="pc-q35-7.2">q35</machine>
		<machine>pc-q35-7.2</machine><machine>pc-q35-7.1</machine></arch></guest></capabilities>`),
		guest.Unmarshal(`<domainCapabilities><machine>pc-q35-7.2</machine><cpu><mode name="custom" supported="yes">
		<model usable="yes">Nehalem</model><model usable="no">EPYC-Milan</model><model usable="yes">EPYC-Rome</model><model usable="yes">486</model>
		</mode></cpu></domainCapabilities>`)); err != nil {
		t.Fatal(err)
	}
	want := api.Platforms{
		Family: "kvm on AMD", CPUModels: []string{"EPYC-Rome", "Nehalem"}, MachineTypes: []string{"pc-q35-7.2", "pc-q35-7.1", "pc-q35-2.12", "pc-q35-2.9"},
	}
	if got := platformsOf(api.KVM, host, guest); !reflect.DeepEqual(got, want) {
		t.Errorf("%+v", got)
	}
}
