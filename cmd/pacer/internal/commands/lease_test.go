package commands

import (
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
)

func TestALeasesEndCountsFromItsStartAndARefusalCanBeTakenUp(t *testing.T) {
	withCluster(t)
	lease := printed[api.Lease](start(t, "lease create --json --start 1h --end 2h --cpus 1.5").exits(0))
	if lease.End.Sub(lease.Start) != 2*time.Hour || lease.Rate != 1.5 || lease.State != api.Queued {
		t.Errorf("%+v", lease)
	}
	_, offer, _ := strings.Cut(start(t, "lease create --start 2h --end 30m").exits(75).stderr.String(), "earliest that fits:")
	start(t, "lease create"+offer).exits(0)
	start(t, "lease end "+string(lease.ID)).exits(0).prints("cancelled")
	start(t, "lease list").exits(0).prints("cancelled", "booked")
}

func TestABadLeaseIsNamed(t *testing.T) {
	withCluster(t)
	write(t, "secret", "-----BEGIN OPENSSH PRIVATE KEY-----\nabc\n", 0o600)
	write(t, "key.pub", "ssh-ed25519 AAAAC3Nz me@home\r\n\r\n", 0o600)
	for flags, why := range map[string]string{
		"":                                  "needs an end",
		"--end 1h --cpus 0":                 "cpus is 0",
		"--end 1h --ssh-key secret":         "not a public key",
		"--end 1h --ssh-key kye.pub":        "no such file",
		"--end 1h --ssh-key key.pub":        "needs a VM image",
		"--end 1h --image nonesuch":         "no such image",
		"--start 2h --end 2020-01-01T00:00": "end after it starts",
	} {
		start(t, "lease create "+flags).exits(125).says(why)
	}
}
