package cluster_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/clustertest"
	"github.com/pacer-vm/pacer/internal/rest"
)

const password = "correct horse battery staple"

func withSecret(t *testing.T, c *clustertest.Cluster) api.JobSpec {
	_, err := c.SetSecret(t.Context(), "db", password)
	check(t, err)
	spec := clustertest.Due(time.Hour, 10)
	spec.Secrets = []api.SecretRef{{Name: "db", Variable: "PGPASSWORD"}}
	return spec
}

func wantNoPassword(t *testing.T, where string, content []byte) {
	t.Helper()
	if bytes.Contains(content, []byte(password)) || bytes.Contains(content, []byte(base64.StdEncoding.EncodeToString([]byte(password[:27])))) {
		t.Errorf("the password is in %s", where)
	}
}

func TestOnlyTheHostOfAnAttemptLearnsItsSecret(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	job := c.Accept(withSecret(t, c))
	if given, err := host.Secrets(t.Context(), job.ID); err != nil || !slices.Equal(given.Env, []string{"PGPASSWORD=" + password}) || len(given.CheckpointKey) != 32 {
		t.Errorf("its host gets %+v, %v", given, err)
	}
	_, err := c.AddHost().Secrets(t.Context(), job.ID)
	rejected(t, err, http.StatusNotFound, "no such job")

	eachRoute(t, c, func(method, path string) {
		path = strings.NewReplacer("{id}", string(job.ID), "{name}", "db", "{stream}", "stdout").Replace(path)
		if body, err := c.Raw.Do(t.Context(), rest.Get(path)); method == http.MethodGet && err == nil {
			content, _ := io.ReadAll(body) // a part would do
			body.Close()
			wantNoPassword(t, path, content)
		}
	})
	unpacked, err := gzip.NewReader(bytes.NewReader(snapshotOf(t, c)))
	check(t, err)
	snapshot, err := io.ReadAll(unpacked)
	check(t, err)
	wantNoPassword(t, "a snapshot", snapshot)
	host.Exit(host.Next(), 0)
	_, err = host.Secrets(t.Context(), job.ID)
	rejected(t, err, http.StatusNotFound, "no such job")
	c.Stop()
	check(t, filepath.WalkDir(c.Dir, func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(path) // a directory has none
		wantNoPassword(t, path, content)
		return err
	}))
}

func TestASecretIsItsTenantsAlone(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	spec, other := withSecret(t, c), granted(t, c, api.RoleTenant, "other")
	_, err := other.Submit(t.Context(), "", spec)
	rejected(t, err, http.StatusUnprocessableEntity, "no such secret")
	if seen, err := other.Secrets(t.Context()); err != nil || len(seen) > 0 {
		t.Errorf("another tenant sees %v, %v", seen, err)
	}
	theirs, err := other.Submit(t.Context(), "", clustertest.Due(time.Hour, 10))
	check(t, err)
	host.Begin()
	_, err = c.Exec(t.Context(), theirs.Job.ID, []string{"env"}, nil)
	rejected(t, err, http.StatusUnprocessableEntity, "only that tenant")
	_, err = c.Rerun(t.Context(), "", theirs.Job.ID, theirs.Job.Spec)
	rejected(t, err, http.StatusUnprocessableEntity, "only that tenant")

	if err := send(t, c.Client, "/v1/secrets", `{"value":"`+password+`"}`); err == nil || strings.Contains(err.Error(), password) {
		t.Errorf("a faulty request gets %v", err)
	}
}

func TestAJobWhoseSecretHasGoneIsToldWhy(t *testing.T) {
	t.Parallel()
	c, host := withHost(t)
	job := c.Accept(withSecret(t, c))
	_, err := c.RemoveSecret(t.Context(), "db")
	check(t, err)
	_, err = host.Secrets(t.Context(), job.ID)
	rejected(t, err, http.StatusUnprocessableEntity, `no such secret: "db"`)
}
