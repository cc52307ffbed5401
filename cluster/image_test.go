package cluster_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func importImage(t *testing.T, c *clustertest.Cluster, name, content string, cmd ...string) api.Image {
	t.Helper()
	image, err := c.ImportImage(t.Context(), name, api.Root{Format: api.Squashfs, Blob: c.File("", content).Blob, Config: api.ImageConfig{Cmd: cmd}})
	check(t, err)
	return image
}

func TestAJobKeepsTheImageThatItWasSubmittedWith(t *testing.T) {
	c, host := withHost(t)
	const name = "lab/blast:2.12"
	first := importImage(t, c, name, "first", "blastp")
	c.Accept(api.JobSpec{Image: name})
	second := importImage(t, c, name, "second")
	c.Restart()
	if images, err := c.Images(t.Context()); err != nil || len(images) != 1 || images[0].Digest != second.Digest {
		t.Errorf("the images are %+v, %v", images, err)
	}
	_, err := c.Submit(t.Context(), "", api.JobSpec{Image: name})
	rejected(t, err, http.StatusUnprocessableEntity, "has none of its own")

	_, err = c.RemoveImage(t.Context(), name)
	check(t, err)
	_, err = c.Submit(t.Context(), "", api.JobSpec{Image: name})
	rejected(t, err, http.StatusUnprocessableEntity, "no such image")
	host.Tell()
	a := host.Next()
	if a.Root.Digest != first.Digest || host.Input(t.Context(), a.Job, first.Blob, io.Discard) != nil {
		t.Errorf("its host is given %+v", a.Root)
	}
	rejected(t, host.Input(t.Context(), a.Job, second.Blob, io.Discard), http.StatusNotFound, "of this job")
}

func TestTheServerRefusesAnImageThatTheCLIWould(t *testing.T) {
	c := clustertest.Start(t)
	header := make([]byte, 4096)
	copy(header, "QFI\xfb\x00\x00\x00\x02\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00\x00\x0b\x00\x00\x00\x10")
	copy(header[512:], "/etc/shadow")
	for why, root := range map[string]api.Root{
		"backing file":      {Format: api.Qcow2, Blob: c.File("", string(header)).Blob},
		"not been uploaded": {Format: api.Squashfs, Blob: api.Blob{Digest: c.File("", "x").Digest, Size: 2}},
	} {
		_, err := c.ImportImage(t.Context(), "bad", root)
		rejected(t, err, http.StatusUnprocessableEntity, why)
	}
}

func TestOldJobsAreCollectedWithTheBlobsThatNothingElseNeeds(t *testing.T) {
	c, host := withHost(t)
	importImage(t, c, "kept", "an image")
	shared := api.JobSpec{Command: []string{"cat"}, Inputs: []api.File{c.File("in", "shared")}}
	ended := c.Accept(shared).ID
	a := host.Begin()
	host.Print(a, api.Stdout, 0, "live")
	host.Exit(a, 0, c.File("out", "its own"))
	waiting := c.Accept(shared).ID
	c.File("never", "used")

	c.Adjust = func(s *cluster.Config) { s.Retention = 100 * time.Millisecond }
	c.Restart()
	clustertest.Until(t, "two blobs are left", func() bool {
		blobs, _ := filepath.Glob(filepath.Join(c.Dir, "blobs", "sha256", "*"))
		return len(blobs) == 2
	})
	_, err := c.Job(t.Context(), ended)
	rejected(t, err, http.StatusNotFound, "no such job")
	clustertest.Until(t, "its live log is gone", func() bool {
		logs, err := os.ReadDir(filepath.Join(c.Dir, "live-logs"))
		return err == nil && len(logs) == 0
	})
	check(t, host.Input(t.Context(), waiting, shared.Inputs[0].Blob, io.Discard))
}
