//go:build chaos

package blobs

import (
	"crypto/rand"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/seaweed"
)

func TestSeaweed(t *testing.T) {
	server := seaweed.Start(t, "127.0.0.1")
	for _, pair := range server.Env {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
	fresh := func(t *testing.T) Store {
		return open(t, strings.Replace(server.Location, "?", "/"+rand.Text()+"?", 1))
	}
	refused := func(t *testing.T, location, want string) {
		if _, err := Open(t.Context(), location, t.TempDir()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	testContract(t, fresh)
	t.Run("memory", func(t *testing.T) { testMemory(t, fresh(t).(*s3)) })
	t.Run("uploads", func(t *testing.T) { testUploads(t, fresh(t).(*s3)) })
	t.Run("no prefix", func(t *testing.T) { testCollection(t, open(t, server.Location)) })
	t.Run("no bucket", func(t *testing.T) {
		refused(t, strings.Replace(server.Location, "?", "-typo?", 1), "create it")
	})
	t.Run("wrong secret", func(t *testing.T) {
		t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
		refused(t, server.Location, "check AWS_ACCESS_KEY_ID")
	})
}

func testMemory(t *testing.T, s *s3) {
	var start, end runtime.MemStats
	runtime.ReadMemStats(&start)
	blob, err := s.Put(t.Context(), "a", noise(256<<20))
	must(t, err)
	content, err := s.Open(t.Context(), Key{"a", blob.Digest})
	must(t, err)
	defer content.Close()
	if got, err := api.CopyBlob(io.Discard, content); got != blob || err != nil {
		t.Errorf("read %v, %v; want %v", got, err, blob)
	}
	runtime.ReadMemStats(&end)
	if allocated := end.TotalAlloc - start.TotalAlloc; allocated > 48<<20 {
		t.Errorf("allocated %d bytes, garbage included, for a blob of %d", allocated, blob.Size)
	}
	wantEmpty(t, string(s.spool))
}

func testUploads(t *testing.T, s *s3) {
	id, err := s.core.NewMultipartUpload(t.Context(), s.bucket, s.object(anyKey), minio.PutObjectOptions{})
	must(t, err)
	_, err = s.core.PutObjectPart(t.Context(), s.bucket, s.object(anyKey), id, 1, noise(10), 10, minio.PutObjectPartOptions{})
	must(t, err)
	uploads := func() []minio.ObjectMultipartInfo {
		page, err := s.core.ListMultipartUploads(t.Context(), s.bucket, s.prefix, "", "", "", 10)
		must(t, err)
		return page.Uploads
	}
	before(t, s, later())
	if len(uploads()) != 1 {
		t.Fatal("an upload in progress was dropped")
	}
	must(t, s.sweep(t.Context(), later()))
	if left := uploads(); len(left) > 0 {
		t.Errorf("abandoned uploads are left: %v", left)
	}
}
