package cluster_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func undeclared(command string) api.JobSpec {
	return api.JobSpec{Command: []string{command}, Deadline: time.Now().Add(time.Hour)}
}

func TestWorkIsPredictedOnceATenantHasRunEnoughAndByTheNextLeaderToo(t *testing.T) {
	t.Parallel()
	servers := clustertest.StartSeveral(t, 3)
	c, host := servers[0], servers[0].AddHost()
	for i := range 5 {
		_, err := c.Plan(t.Context(), undeclared("new"))
		rejected(t, err, http.StatusUnprocessableEntity, fmt.Sprintf("; it has had %d", i))
		c.Accept(api.JobSpec{Command: []string{fmt.Sprint("earlier-", i)}})
		host.Exit(host.Begin(), 0) // after 2s of CPU
		if same := c.Accept(undeclared("earlier-0")); !same.Prediction.Same || same.Prediction.Typical != 2 {
			t.Errorf("the same job again is %+v", same.Prediction)
		}
		host.Exit(host.Begin(), 1)
	}
	c.Stop()
	host.Tell()
	job := c.Accept(undeclared("new"))
	a := host.Next()
	if *job.Prediction != (api.Prediction{Typical: 2, Bound: 4, Runs: 5}) || a.Spec.Work != 4 || a.Reservation.Total != 4+clustertest.Boot {
		t.Errorf("it is %+v, and its host is given %+v", job.Prediction, a)
	}
	_, err := granted(t, c, api.RoleTenant, "ann").Plan(t.Context(), undeclared("new"))
	rejected(t, err, http.StatusUnprocessableEntity, "; it has had 0")
}

func TestAnImportedLogIsLearntByItsCPUTimeAndCountsOnce(t *testing.T) {
	t.Parallel()
	c, _ := withHost(t)
	var log api.History
	for i := range 400 {
		at := time.Now().AddDate(0, 0, i-500)
		log.Runs = append(log.Runs, api.Run{
			ID: fmt.Sprint(i), Tenant: api.DefaultTenant, Kind: fmt.Sprint("kind-", i%2), CPUs: 1,
			SubmittedAt: at, EndedAt: at.Add(time.Hour), Wall: 3600, CPUTime: api.CPUTime(10 + 990*(i%2)),
		})
	}
	for _, want := range []api.Imported{{Added: 400}, {Known: 400}} {
		if got, err := c.ImportHistory(t.Context(), log); err != nil || got != want {
			t.Fatal(got, err)
		}
	}
	clustertest.Until(t, "a model has told the kinds apart", func() bool {
		decision, err := c.Plan(t.Context(), undeclared("kind-0"))
		check(t, err)
		return decision.Prediction.Bound >= 10 && decision.Prediction.Bound < 50
	})
}
