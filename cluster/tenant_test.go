package cluster_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/clustertest"
	"github.com/pacer-vm/pacer/internal/rest"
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
	for _, other := range []clustertest.Client{bob, granted(t, c, api.RoleReadOnly, "bob")} {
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
	for _, entitled := range []clustertest.Client{ann, c.Client, granted(t, c, api.RoleReadOnly, "")} {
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
		check(t, err)
		if len(accepted) != 1 || !strings.Contains(refusal.Reason, why) {
			t.Errorf("it accepted %v, and then said %+v", accepted, refusal)
		}
		_, err = c.Cancel(t.Context(), c.List()[0].ID)
		check(t, err)
		if !fits(t, c, due(time.Hour, 100)) {
			t.Errorf("%s: a job that has ended still counts", why)
		}
	}
}

func TestAStormIsToldWhenToRetryAndLeavesRoomForAnother(t *testing.T) {
	t.Parallel()
	c, _ := withHost(t)
	ann := granted(t, c, api.RoleTenant, "ann")
	submit := func(client clustertest.Client) api.Answer {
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
	rejected(t, err, http.StatusUnprocessableEntity, "has not been uploaded")
	if len(c.List()) > 0 {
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
	check(t, err)
	if len(entries) != 3 {
		t.Fatalf("%+v", entries)
	}
	for i, want := range []string{"someone (tenant of ann) job.submit " + string(answer.Job.ID), "job.cancel " + string(answer.Job.ID), "(operator of default) host.drain " + string(host.ID)} {
		if e := entries[i]; !strings.HasSuffix(e.Who+" "+e.Action+" "+e.Target, want) || e.Token == "" {
			t.Errorf("got %+v, want %q", e, want)
		}
	}
}

func TestOnlyTheTenantThatSetAVariableSeesItsValue(t *testing.T) {
	t.Parallel()
	c, _ := withHost(t)
	ctx, ann := t.Context(), granted(t, c, api.RoleTenant, "ann")
	blob, err := ann.Upload(ctx, clustertest.Body("an image"))
	check(t, err)
	_, err = ann.ImportImage(ctx, "tools", api.Root{Format: api.Squashfs, Blob: blob, Config: api.ImageConfig{Env: []string{"OF_IMAGE=hunter1"}}})
	check(t, err)
	single, staged := due(time.Hour, 1), mapReduce()
	single.Image, single.Env, staged.Stages[0].Env = "tools", map[string]string{"OF_JOB": "hunter2"}, map[string]string{"OF_STAGE": "hunter3"}
	var ids []api.JobID
	for _, spec := range []api.JobSpec{single, staged} {
		answer, err := ann.Submit(ctx, "", spec)
		check(t, err)
		ids = append(ids, answer.Job.ID)
	}

	// shown is all that the routes for reading, and one that changes a job, tell a client.
	shown := func(client clustertest.Client) string {
		var all strings.Builder
		eachRoute(t, c, func(method, pattern string) {
			if pattern == "/v1/cluster/snapshot" || method != http.MethodGet && pattern != "/v1/jobs/{id}/cancel" {
				return
			}
			for _, id := range ids {
				if body, err := client.Raw.Do(ctx, rest.Request{Method: method, Path: strings.Replace(pattern, "{id}", string(id), 1)}); err == nil {
					_, err = io.Copy(&all, body)
					check(t, errors.Join(err, body.Close()))
				}
			}
		})
		return all.String()
	}
	for who, client := range map[string]clustertest.Client{"its reader": granted(t, c, api.RoleReadOnly, "ann"), "any reader": granted(t, c, api.RoleReadOnly, ""), "the operator": c.Client} {
		if text := shown(client); strings.Contains(text, "hunter") || strings.Count(text, "OF_JOB")*strings.Count(text, "OF_STAGE")*strings.Count(text, "OF_IMAGE") == 0 {
			t.Errorf("%s is shown %s", who, text)
		}
	}
	if text := shown(ann); strings.Count(text, "hunter1")*strings.Count(text, "hunter2")*strings.Count(text, "hunter3") == 0 {
		t.Errorf("the tenant is shown %s", text)
	}
}

func TestARemovedTenantsUsageIsTheOperatorsAndItsHistoryNobodys(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t, func(config *cluster.Config) { config.Retention = 200 * time.Millisecond })
	ctx, host, ann, spec := t.Context(), c.AddHost(), granted(t, c, api.RoleTenant, "ann"), due(time.Hour, 100)
	run := func(client clustertest.Client) api.Answer {
		answer, err := client.Submit(ctx, "", spec)
		check(t, err)
		host.Exit(host.Next(), 0)
		return answer
	}
	run(ann)
	clustertest.Until(t, "the job is collected, and only its history is left", func() bool { return len(c.List()) == 0 })
	_, err := c.RemoveTenant(ctx, "ann")
	check(t, err)

	namesake := granted(t, c, api.RoleTenant, "ann")
	if answer := run(namesake); answer.Job.Prediction != nil {
		t.Errorf("the namesake's first job is %s", answer.Job.Prediction)
	}
	from, to := time.Now().AddDate(0, 0, -2), time.Now().AddDate(0, 0, 2)
	own, err := namesake.Usage(ctx, from, to)
	check(t, err)
	all, err := c.Usage(ctx, from, to)
	check(t, err)
	if len(own) != 1 || own[0].Jobs != 1 || len(all) != 2 || all[0] != own[0] || all[1].RemovedAt.IsZero() || all[1].CPUTime != 2 {
		t.Errorf("the namesake is shown %+v, and the operator %+v", own, all)
	}
}

func TestARequestThatIsUnderWayWhenItsTenantIsRemovedLeavesNothing(t *testing.T) {
	t.Parallel()
	c, _ := withHost(t)
	ctx := t.Context()
	for range 20 {
		ann := granted(t, c, api.RoleTenant, "ann")
		if images, err := ann.Images(ctx); err != nil || len(images) > 0 {
			t.Fatalf("a new tenant has the images %v: %v", images, err)
		}
		blob, err := ann.Upload(ctx, clustertest.Body("an image"))
		check(t, err)
		var importing sync.WaitGroup
		for i := range 8 {
			importing.Go(func() {
				for err := error(nil); err == nil; {
					_, err = ann.ImportImage(ctx, fmt.Sprint("image", i), api.Root{Format: api.Squashfs, Blob: blob})
				}
			})
		}
		_, err = c.RemoveTenant(ctx, "ann")
		importing.Wait()
		check(t, err)
	}
}

func TestBestEffortGuestsAreHeldToTheMemoryQuota(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	_, err := c.SetTenant(t.Context(), api.DefaultTenant, api.Share{Memory: 600 * api.MiB})
	check(t, err)
	spec := bestEffort
	spec.Tasks, spec.Memory = 50, 8*api.GiB
	if refusal, err := c.Plan(t.Context(), spec); err != nil || refusal.Accepted || !strings.Contains(refusal.Reason, "quota of 600 MiB") {
		t.Errorf("%+v: %v", refusal, err)
	}

	spec.Tasks, spec.Memory = 4, 256*api.MiB
	id := c.Accept(spec).ID
	for range spec.Tasks {
		a := host.Next()
		if tenants, err := c.Tenants(t.Context()); err != nil || len(host.Assigned()) > 2 || tenants[0].Used.Memory > 600*api.MiB {
			t.Fatalf("%d guests run, and the tenant is %+v: %v", len(host.Assigned()), tenants, err)
		}
		host.Exit(a, 0)
	}
	if job := c.Show(id); job.State != api.Succeeded {
		t.Errorf("%+v", job)
	}
}

func TestASecondAttemptWaitsForRoomUnderTheQuota(t *testing.T) {
	t.Parallel()
	c, slow := withHost(t)
	other := c.AddHost()
	id := c.Accept(copies(2, 5*time.Minute, 30)).ID
	other.Exit(other.Next(), 0)
	_, err := c.SetTenant(t.Context(), api.DefaultTenant, api.Share{Memory: 300 * api.MiB})
	check(t, err)
	status := clustertest.Running(slow.Next())
	status.Usage, status.Rate = api.Usage{CPUTime: 30, Progress: 0.05}, 1
	slow.Tell(status)
	clustertest.Until(t, "it has been steered", func() bool { return c.Show(id).AtRisk })
	if given := other.Assigned(); len(given) > 0 {
		t.Fatalf("past its quota, it is given %+v", given)
	}
	_, err = c.SetTenant(t.Context(), api.DefaultTenant, api.Share{Memory: 512 * api.MiB})
	check(t, err)
	other.Next()
}
