package cluster_test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func TestATenantSeesNothingOfAnothersEvenKnowingItsDigests(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	ctx, ann := t.Context(), granted(t, c, api.RoleTenant, "ann")
	secret, err := ann.Upload(ctx, clustertest.Body("ann's own"))
	check(t, err)
	root, input := api.Root{Format: api.Squashfs, Blob: secret}, []api.File{{Name: "in", Blob: secret}}
	_, err = ann.ImportImage(ctx, "private", root)
	check(t, err)
	job, err := ann.Submit(ctx, "key", api.JobSpec{Command: []string{"cat"}, Inputs: input})
	check(t, err)
	host.End(host.Begin(), agentapi.Result{Ending: agentapi.Exited, Outputs: input})
	lease, err := ann.CreateLease(ctx, "", api.LeaseSpec{End: time.Now().Add(time.Hour)})
	check(t, err)

	bob := granted(t, c, api.RoleTenant, "bob")
	for _, other := range []*api.Client{bob, granted(t, c, api.RoleReadOnly, "bob")} {
		eachRoute(t, c, func(method, pattern string) {
			for _, id := range []api.JobID{job.Job.ID, lease.Lease.ID} {
				path := strings.NewReplacer("{id}", string(id), "{digest}", string(secret.Digest), "{stream}", "stdout").Replace(pattern)
				if strings.Contains(pattern, "{id}") {
					if status := statusOf(t, other, method, path, nil); status != http.StatusNotFound && status != http.StatusForbidden {
						t.Errorf("%s %s: %d", method, pattern, status)
					}
				}
			}
		})
		jobs, _ := other.Jobs(ctx)
		leases, _ := other.Leases(ctx)
		images, _ := other.Images(ctx)
		tenants, _ := other.Tenants(ctx)
		if shown, err := other.Host(ctx, host.ID); err != nil || len(jobs)+len(leases)+len(images)+len(shown.Assigned) > 0 || len(tenants) != 1 {
			t.Errorf("it sees %v, %v, %v, %v and %v: %v", jobs, leases, images, tenants, shown.Assigned, err)
		}
	}
	_, err = bob.Submit(ctx, "key", api.JobSpec{Command: []string{"cat"}, Inputs: input})
	rejected(t, err, http.StatusUnprocessableEntity, "has not been uploaded")
	_, err = bob.ImportImage(ctx, "stolen", root)
	rejected(t, err, http.StatusUnprocessableEntity, "has not been uploaded")
	_, err = bob.Submit(ctx, "", api.JobSpec{Image: "private"})
	rejected(t, err, http.StatusUnprocessableEntity, "no such image")
	for _, entitled := range []*api.Client{ann, c.Client, granted(t, c, api.RoleReadOnly, "")} {
		check(t, entitled.Output(ctx, job.Job.ID, input[0], io.Discard))
	}
}

func TestAQuotaRefusesUntilThereIsRoomUnderIt(t *testing.T) {
	t.Parallel()
	for why, quota := range map[string]api.Share{"quota of 2m30s": {Work: 150}, "quota of 300 MiB": {Memory: 300 * api.MiB}, "quota of 1 queued": {Queued: 1}} {
		c, _ := withHost(t)
		_, err := c.SetTenant(t.Context(), api.DefaultTenant, quota)
		check(t, err)
		accepted := together(t, c, 8, "", due(time.Hour, 100))
		refusal, err := c.Plan(t.Context(), due(time.Hour, 100))
		if check(t, err); len(accepted) != 1 || !strings.Contains(refusal.Reason, why) {
			t.Errorf("it accepted %v, and then said %+v", accepted, refusal)
		}
		_, err = c.Cancel(t.Context(), c.List()[0].ID)
		if check(t, err); !fits(t, c, due(time.Hour, 100)) {
			t.Errorf("%s: a job that has ended still counts", why)
		}
	}
}

func TestAStormIsToldWhenToRetryAndLeavesRoomForAnother(t *testing.T) {
	t.Parallel()
	c, _ := withHost(t)
	ann := granted(t, c, api.RoleTenant, "ann")
	submit := func(client *api.Client) api.Answer {
		answer, err := client.Submit(t.Context(), "", due(time.Hour, 60))
		check(t, err)
		return answer
	}
	submit(ann)
	c.Restart() // the next leader must know of her too
	var last api.Answer
	for range 150 {
		last = submit(c.Client)
	}
	if last.Accepted || last.RetryAt == nil || !strings.Contains(last.Reason, "against its usual") || !submit(ann).Accepted {
		t.Errorf("%+v", last.Decision)
	}
}

func TestATenantThatIsRemovedLeavesNothingToItsNamesake(t *testing.T) {
	t.Parallel()
	c, _ := withHost(t)
	ctx, ann := t.Context(), granted(t, c, api.RoleTenant, "ann")
	blob, err := ann.Upload(ctx, clustertest.Body("ann's own"))
	check(t, err)
	answer, err := ann.Submit(ctx, "", bestEffort)
	check(t, err)
	_, err = c.RemoveTenant(ctx, "ann")
	rejected(t, err, http.StatusUnprocessableEntity, "1 unfinished")
	_, err = ann.Cancel(ctx, answer.Job.ID)
	check(t, err)
	var snapshot bytes.Buffer
	_, err = c.Snapshot(ctx, &snapshot)
	check(t, err)
	_, err = c.RemoveTenant(ctx, "ann")
	check(t, err)
	_, err = restore(t, c, snapshot.Bytes())
	check(t, err)

	_, err = ann.Jobs(ctx)
	rejected(t, err, http.StatusUnauthorized, "revoked")
	_, err = granted(t, c, api.RoleTenant, "ann").ImportImage(ctx, "old", api.Root{Format: api.Squashfs, Blob: blob})
	if rejected(t, err, http.StatusUnprocessableEntity, "has not been uploaded"); len(c.List()) > 0 {
		t.Error("its jobs are still there")
	}
}

func TestTheAuditLogSaysWhoChangedWhat(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	ctx, ann, since := t.Context(), granted(t, c, api.RoleTenant, "ann"), time.Now()
	answer, err := ann.Submit(ctx, "", bestEffort)
	check(t, err)
	_, err = c.Cancel(ctx, answer.Job.ID)
	check(t, err)
	_, err = c.DrainHost(ctx, host.ID)
	check(t, err)
	c.Restart()

	entries, err := c.Audit(ctx, since)
	if check(t, err); len(entries) != 3 {
		t.Fatalf("%+v", entries)
	}
	for i, want := range []string{"someone (tenant of ann) job.submit " + string(answer.Job.ID), "job.cancel " + string(answer.Job.ID), "(operator of default) host.drain " + string(host.ID)} {
		if e := entries[i]; !strings.HasSuffix(e.Who+" "+e.Action+" "+e.Target, want) || e.Token == "" {
			t.Errorf("got %+v, want %q", e, want)
		}
	}
}
