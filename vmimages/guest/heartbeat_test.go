package guest

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

func TestAPauseEndsOnAFreshReportIfOneComesSoon(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		afterProgress bool
		reports       []time.Duration
		want          time.Duration
	}{
		"no reports":             {false, nil, protocol.LongestBeat},
		"a rare report":          {false, []time.Duration{10 * ms}, 10 * ms},
		"frequent reports":       {true, []time.Duration{300 * ms, 600 * ms, 900 * ms}, 900 * ms},
		"one report, then quiet": {true, []time.Duration{300 * ms}, 1500 * ms},
	} {
		synctest.Test(t, func(t *testing.T) {
			h := newHeartbeat()
			time.Sleep(time.Hour)
			for i, at := range c.reports {
				time.AfterFunc(at, func() { h.setProgress(0.1 * float64(i+1)) })
			}
			began := time.Now()
			h.pause(c.afterProgress)
			if time.Since(began) != c.want {
				t.Errorf("%s: paused for %v, want %v", name, time.Since(began), c.want)
			}
		})
	}
}
