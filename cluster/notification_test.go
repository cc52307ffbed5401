package cluster_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func allowing(r *clustertest.Receiver) func(*cluster.Config) {
	return func(config *cluster.Config) { config.AllowNotify = []string{r.URL} }
}

func notifying(r *clustertest.Receiver, spec api.JobSpec) api.JobSpec {
	spec.Notify = r.URL + "/hook"
	return spec
}

// leaderOf waits for there to be one, and returns it and another.
func leaderOf(t *testing.T, servers []*clustertest.Cluster) (leader, follower *clustertest.Cluster) {
	clustertest.Until(t, "there is a leader", func() bool {
		status, _ := servers[0].Cluster(t.Context(), false) // it has no servers after an error
		for _, s := range status.Servers {
			for i, c := range servers {
				if s.Leader && s.Address == c.Address() {
					leader, follower = c, servers[(i+1)%len(servers)]
				}
			}
		}
		return leader != nil
	})
	return leader, follower
}

func TestAJobsNewsIsPostedAndSigned(t *testing.T) {
	t.Parallel()
	r := clustertest.NewReceiver(t)
	c := clustertest.Start(t, allowing(r))
	host := c.AddHost()
	job := c.Accept(notifying(r, clustertest.Due(time.Hour, 100)))
	a := host.Next()
	host.Tell(atRisk(a, api.Usage{CPUTime: 90, Progress: 0.25}))
	if news := r.Await(api.JobAtRisk, http.StatusNoContent).Data; news.Job != job.ID || !strings.Contains(news.Detail, "needs about 6m") {
		t.Errorf("%+v", news)
	}
	host.Exit(a, 3)
	if news := r.Await(api.JobFinished, http.StatusNoContent).Data; news.State != api.Failed || *news.OnTime {
		t.Errorf("%+v", news)
	}
	r.Await(api.JobFailed, http.StatusNoContent)
	hasty := clustertest.Due(3*time.Second, 0.1)
	hasty.Name = "hasty"
	c.Accept(notifying(r, hasty))
	r.Await(api.JobLate, http.StatusNoContent)
	_, err := c.Submit(t.Context(), "", notifying(r, clustertest.Due(time.Minute, 1000)))
	check(t, err)
	r.Await(api.JobRefused, http.StatusNoContent)

	key, err := c.SigningKey(t.Context(), r.URL+"/hook")
	check(t, err)
	others, err := granted(t, c, api.RoleTenant, "other").SigningKey(t.Context(), r.URL+"/hook")
	check(t, err)
	for _, p := range r.Posts() {
		if !p.SignedWith(key.Key) || p.SignedWith(others.Key) {
			t.Errorf("%+v is not signed with its tenant's key alone", p)
		}
	}
	if seen, err := granted(t, c, api.RoleReadOnly, "").Job(t.Context(), job.ID); err != nil || seen.Spec.Notify != api.Hidden || a.Spec.Notify != "" {
		t.Errorf("a reader sees %q, and its host %q: %v", seen.Spec.Notify, a.Spec.Notify, err)
	}
}

func TestNoDestinationIsAllowedByDefault(t *testing.T) {
	t.Parallel()
	c, _ := withHost(t)
	_, err := c.Submit(t.Context(), "", notifying(clustertest.NewReceiver(t), clustertest.Due(time.Hour, 1)))
	rejected(t, err, http.StatusUnprocessableEntity, "--allow-notify")
}

func TestANotificationOutlastsItsLeaderAndFollowsNoRedirect(t *testing.T) {
	t.Parallel()
	r := clustertest.NewReceiver(t)
	r.Status.Store(http.StatusTemporaryRedirect)
	leader, follower := leaderOf(t, clustertest.StartSeveral(t, 3, allowing(r)))
	host := follower.AddHost()
	follower.Accept(notifying(r, clustertest.Due(time.Hour, 1)))
	host.Exit(host.Next(), 0)
	first := r.Await(api.JobFinished, http.StatusTemporaryRedirect)
	clustertest.Until(t, "its tenant can see why it waits", func() bool {
		waiting, err := follower.Deliveries(t.Context())
		return err == nil && len(waiting) == 1 && strings.Contains(waiting[0].Fault, "redirects are not followed")
	})
	leader.Stop()
	r.Status.Store(http.StatusOK)

	if taken := r.Await(api.JobFinished, http.StatusOK); taken.Header.Get("webhook-id") != first.Header.Get("webhook-id") {
		t.Errorf("its ID has changed from %v to %v", first.Header, taken.Header)
	}
	clustertest.Until(t, "it is forgotten", func() bool {
		waiting, err := follower.Deliveries(t.Context())
		return err == nil && len(waiting) == 0
	})
	for _, p := range r.Posts() {
		if p.Path != "/hook" {
			t.Errorf("it was posted to %s", p.Path)
		}
	}
}
