package protocol

import (
	"testing"
	"time"
)

func TestHeartbeatsAreFrequentOnlyAtTheStartAndTheEnd(t *testing.T) {
	for _, c := range []struct {
		elapsed  time.Duration
		progress float64
		want     time.Duration
	}{
		{0, 0, ShortestBeat},
		{2 * time.Second, 0, 500 * time.Millisecond},
		{time.Minute, 1e-300, LongestBeat},
		{time.Minute, 0.5, LongestBeat},
		{time.Minute, 0.75, 500 * time.Millisecond},
		{time.Minute, 0.95, ShortestBeat},
		{time.Minute, 1, LongestBeat},
	} {
		if got := Spacing(c.elapsed, c.progress); got != c.want {
			t.Errorf("%v at %v: %v, want %v", c.elapsed, c.progress, got, c.want)
		}
	}
}
