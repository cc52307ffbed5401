package attempt

import (
	"testing"

	"github.com/pacer-vm/pacer/api"
)

func TestTheSizeToAskForIsOneThatCanBeTypedAndGranted(t *testing.T) {
	for had, want := range map[api.Bytes]string{
		256 * api.MiB:        "try --scratch 512M",
		api.MiB + 1:          "try --scratch 3M",
		512 * api.MiB:        "try --scratch 1G",
		768 * api.MiB:        "try --scratch 1536M",
		20*api.GiB + api.MiB: "try --scratch 41G",
		900 * api.GiB:        "try --scratch 1024G",
		api.MaxScratch:       "no guest can have more",
	} {
		if got := askForMore("--scratch", had, api.MaxScratch); got != want {
			t.Errorf("after %s: %q, want %q", had, got, want)
		}
	}
}
