//go:build chaos

package chaos

import (
	"math/rand/v2"
	"testing"

	"github.com/pacer-vm/pacer/internal/seaweed"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

func TestTwoHundredFaults(t *testing.T) {
	rig.Isolated(t, func(t *testing.T) {
		n := newNetwork(t)
		s3 := seaweed.Start(t, ip(outside))
		newTrial(t, n, s3.Location, s3.Env).run(setting(t, "PACER_CHAOS_SEED", rand.IntN(1e6)), 200)
	})
}
