package cluster_test

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func pushData(t *testing.T, c *clustertest.Cluster, text string) api.DataSet {
	t.Helper()
	d, err := c.PushData(t.Context(), api.DataPush{Name: "obs", Pieces: []api.File{c.File("a", "start of "), c.File("a", text)}})
	check(t, err)
	return d
}

func reading(spec api.JobSpec) api.JobSpec {
	spec.Data = []api.DataMount{{Name: "obs"}}
	return spec
}

func piecesOf(t *testing.T, host *clustertest.Host, a agentapi.Assignment) []api.File {
	t.Helper()
	pieces, err := host.DataPieces(t.Context(), a.Job, a.Data[0].Digest)
	check(t, err)
	return pieces
}

func TestAJobReadsTheVersionThatIsCurrentWhenItStarts(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	first := pushData(t, c, "monday")
	if again := pushData(t, c, "monday"); again != first || first.Version != 1 || first.Files != 1 {
		t.Errorf("%+v, and then %+v", first, again)
	}
	running := c.Accept(reading(clustertest.Due(time.Hour, 10)))
	a := host.Begin()
	later := reading(clustertest.Due(10*time.Hour, 10))
	later.Finish = api.FinishAt
	waiting := c.Accept(later)

	second := pushData(t, c, "tuesday")
	if had, has := c.Show(running.ID).Data[0], c.Show(waiting.ID).Data[0]; had != first || has != second || host.Next().Data[0] != second.Disk() {
		t.Errorf("the running job has %+v, and the waiting one %+v", had, has)
	}
	_, err := c.RemoveData(t.Context(), "obs")
	check(t, err)
	check(t, host.Input(t.Context(), a.Job, piecesOf(t, host, a)[1].Blob, io.Discard))
	rejected(t, host.Input(t.Context(), a.Job, c.File("a", "tuesday").Blob, io.Discard), http.StatusNotFound, "blob")
	_, err = c.Submit(t.Context(), "", later)
	rejected(t, err, http.StatusUnprocessableEntity, "no such data set")
}

func TestAJobPublishesItsOutputsOnlyIfItSucceeds(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	pushData(t, c, "monday")
	spec := reading(clustertest.Due(time.Hour, 10))
	spec.Outputs, spec.Publish = []string{"b"}, "obs"
	for code, text := range []string{"good", "bad"} {
		c.Accept(spec)
		host.Exit(host.Next(), code, c.File("b", text))
	}
	next := c.Accept(spec)
	if pieces := piecesOf(t, host, host.Next()); next.Data[0].Version != 2 || next.Data[0].Job == "" || len(pieces) != 1 || pieces[0] != c.File("b", "good") {
		t.Errorf("the next run reads %+v, of %+v", next.Data, pieces)
	}
}

func TestADataSetIsChecked(t *testing.T) {
	t.Parallel()
	c := clustertest.Start(t)
	a, b := c.File("a", "x"), c.File("b", "x")
	unsent := a
	unsent.Size++
	for why, pieces := range map[string][]api.File{
		"two files are named":   {a, b, a},
		"lies inside":           {a, c.File("a/b", "x")},
		"must be a plain path":  {c.File("../a", "x")},
		"has not been uploaded": {unsent},
	} {
		_, err := c.PushData(t.Context(), api.DataPush{Name: "obs", Pieces: pieces})
		rejected(t, err, http.StatusUnprocessableEntity, why)
	}
	if missing, err := granted(t, c, api.RoleTenant, "other").MissingBlobs(t.Context(), []api.Blob{a.Blob}); err != nil || len(missing) != 1 {
		t.Errorf("another tenant lacks %v, %v", missing, err)
	}
}
