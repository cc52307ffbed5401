package scheduler

import "testing"

func TestOnlyTheTenantsWithTheMostEndedJobsLoseAnyEarly(t *testing.T) {
	if share := fairShare([]int{500, 10, 60}, 100); share != 45 {
		t.Errorf("each may keep %d", share)
	}
	if share := fairShare([]int{90, 10}, 100); share < 90 {
		t.Errorf("within the limit, each may keep %d", share)
	}
}
