package hypervisor

import (
	"reflect"
	"testing"
)

func TestAGuestThatIsStartedTwiceKeepsItsPort(t *testing.T) {
	first, second := newPort("a", "", "cluster", "alice"), newPort("a", "", "cluster", "alice")
	if !reflect.DeepEqual(first, second) {
		t.Errorf("it had %+v, and then %+v", first, second)
	}
}

func TestOnlyGuestsOfOneKnownTenantInOneClusterShareASet(t *testing.T) {
	if newPort("a", "", "cluster", "alice").TenantSet() != newPort("b", "", "cluster", "alice").TenantSet() {
		t.Error("one tenant's guests are apart")
	}
	seen := map[string]bool{}
	for _, p := range []port{
		newPort("a", "", "cluster", "alice"), newPort("b", "", "cluster", "bob"), newPort("c", "", "another", "alice"),
		newPort("d", "", "cluster", ""), newPort("e", "", "cluster", ""),
	} {
		for _, name := range []string{p.TenantSet(), p.GuestSet(), p.Tap, p.HardwareAddr()} {
			if seen[name] {
				t.Errorf("two guests share %s", name)
			}
			seen[name] = true
		}
	}
}
