package cluster_test

import (
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func limitStorage(t *testing.T, c *clustertest.Cluster, quota api.Bytes) {
	t.Helper()
	_, err := c.SetTenant(t.Context(), api.DefaultTenant, api.Share{Storage: quota})
	check(t, err)
}

func wantStored(t *testing.T, c *clustertest.Cluster, want api.Bytes) {
	t.Helper()
	tenants, err := c.Tenants(t.Context())
	check(t, err)
	if got := tenants[0].Used.Storage; got != want {
		t.Errorf("%d bytes are stored, want %d", got, want)
	}
}

func TestAFullStorageQuotaRefusesNewWorkAndLosesNoResult(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	limitStorage(t, c, 100_000)
	spec := clustertest.Due(time.Hour, 10)
	spec.Inputs, spec.Outputs = []api.File{c.File("in", strings.Repeat("i", 30_000))}, []string{"out"}
	job := c.Accept(spec)
	a := host.Begin()
	c.Accept(spec)
	_, err := c.PushData(t.Context(), api.DataPush{Name: "obs", Pieces: []api.File{c.File("a", strings.Repeat("d", 50_000))}})
	check(t, err)
	wantStored(t, c, 80_000)

	_, err = c.PushData(t.Context(), api.DataPush{Name: "more", Pieces: []api.File{c.File("a", strings.Repeat("m", 30_000))}})
	if err == nil || !strings.Contains(err.Error(), "storage quota") {
		t.Errorf("a data set past the quota: %v", err)
	}
	result, err := host.Store(t.Context(), a.Job, clustertest.Body(strings.Repeat("o", 60_000)))
	check(t, err)
	host.Exit(a, 0, api.File{Name: "out", Blob: result})
	if ended := c.Show(job.ID); ended.State != api.Succeeded || len(ended.Outputs) != 1 {
		t.Errorf("want its whole result: %+v", ended)
	}
	c.Restart()
	wantStored(t, c, 140_000)
	answer, err := c.Submit(t.Context(), "", clustertest.Due(time.Hour, 10))
	if err != nil || answer.Accepted || !strings.Contains(answer.Reason, "storage quota") {
		t.Errorf("a job past the quota: %+v, %v", answer.Decision, err)
	}

	_, err = c.RemoveData(t.Context(), "obs")
	check(t, err)
	wantStored(t, c, 90_000)
	c.Accept(clustertest.Due(time.Hour, 10))
	usage, err := c.Usage(t.Context(), time.Now().UTC().AddDate(0, 0, -1), time.Now().UTC())
	if err != nil || usage[0].StorageGiBDays*float64(api.GiB) < 140_000 {
		t.Errorf("want the most that was stored: %+v, %v", usage, err)
	}
}

func TestUploadsThatNothingUsesAreBounded(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	limitStorage(t, c, 100_000)
	upload := func(letter string, size int) error {
		_, err := c.Upload(t.Context(), clustertest.Body(strings.Repeat(letter, size)))
		return err
	}
	if err := upload("a", 100_001); err == nil || !strings.Contains(err.Error(), "storage quota") {
		t.Errorf("a file larger than the quota: %v", err)
	}
	check(t, upload("b", 90_000))
	check(t, upload("c", 90_000))
	if err := upload("d", 90_000); err == nil || !strings.Contains(err.Error(), "that nothing uses") {
		t.Errorf("a third: %v", err)
	}
	limitStorage(t, c, api.NoStorageLimit)
	check(t, upload("d", 90_000))
}
