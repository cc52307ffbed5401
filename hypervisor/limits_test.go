package hypervisor

import (
	"testing"

	"github.com/pacer-vm/pacer/api"
)

func TestAQuotaIsAlwaysOneThatLibvirtObeys(t *testing.T) {
	const none, least = -1, 1000
	for rate, want := range map[api.Rate]int64{
		-1: none, 0: none, 1e-9: least, 0.009: least, 0.01: least, 0.5: 50_000, 1: 100_000, api.MaxCPUs: 25_500_000,
	} {
		if got := (Limits{Quota: rate}).quota(); got != want {
			t.Errorf("%g CPUs: %d, want %d", float64(rate), got, want)
		}
	}
}

func TestSharesStayValidOnBothKindsOfCgroup(t *testing.T) {
	for shares, want := range map[int]uint{-5: 2, 0: 2, 1: 2, 2: 2, 700: 700, 10000: 10000, 10001: 10000} {
		if got := (Limits{Shares: shares}).shares(); got != want {
			t.Errorf("%d shares: %d, want %d", shares, got, want)
		}
	}
}
