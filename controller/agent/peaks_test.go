package agent

import (
	"math"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

func TestPeaksAreBelievedOnlyUpToWhatTheGuestHas(t *testing.T) {
	for name, c := range map[string]struct {
		said         []protocol.Peaks
		memory, disk api.Bytes
	}{
		"an older guest": {nil, 0, 0},
		"rising":         {[]protocol.Peaks{{Memory: 10, Disk: 20}, {Memory: 30, Disk: 40}}, 30, 40},
		"falling":        {[]protocol.Peaks{{Memory: 30, Disk: 40}, {Memory: 10}}, 30, 40},
		"negative":       {[]protocol.Peaks{{Memory: -1, Disk: math.MinInt64}}, 0, 0},
		"too large":      {[]protocol.Peaks{{Memory: math.MaxInt64, Disk: math.MaxInt64}}, api.DefaultMemory, api.DefaultScratch},
	} {
		onRig(t, func(t *testing.T, r *rig) {
			job := r.bestEffort("job", func(g *guest) {
				g.boot()
				for _, peaks := range c.said {
					g.announce(func(s *protocol.Status) { s.Peaks = peaks })
					time.Sleep(time.Second)
				}
				g.work(5)
				g.exit(protocol.Exit{})
			})
			r.run(job)
			r.await("a report of the peaks of "+name, func() bool {
				status := r.status(job)
				return status.Progress > 0 && status.PeakMemory == c.memory && status.PeakDisk == c.disk
			})
			if got := r.awaitSuccess(job); got.PeakMemory != c.memory || got.PeakDisk != c.disk {
				t.Errorf("%s: the result has %+v", name, got.Usage)
			}
		})
	}
}
