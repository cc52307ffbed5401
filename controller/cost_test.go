package controller

import (
	"testing"
	"time"
)

func TestAHeartbeatDuringItsFirstReadDoesNotMakeARepeatedJobLookCheap(t *testing.T) {
	m, began := newCostModel(Job{Work: 100, ReadsAhead: true, Earlier: Profile{Work: 80}}), time.Unix(0, 0)
	m.observe(0.03, 0.1, began)
	m.observe(0.1, 0.3, began.Add(200*time.Millisecond))
	if left := m.estimate(began.Add(time.Second), 1).mean; left < 70 {
		t.Errorf("after one of about 80 CPU-seconds, %s seem to be left", left)
	}
}
