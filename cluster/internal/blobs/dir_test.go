package blobs

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/pacer-vm/pacer/api"
)

func open(t *testing.T, location string) Store {
	t.Helper()
	s, err := Open(t.Context(), location, t.TempDir())
	must(t, err)
	return s
}

func wantEmpty(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("%s holds %v, %v", dir, left, err)
	}
}

func TestDirContract(t *testing.T) {
	testContract(t, func(t *testing.T) Store { return open(t, t.TempDir()) })
}

func TestDirFromBeforeTenants(t *testing.T) {
	root := t.TempDir()
	blob, err := api.CopyBlob(io.Discard, strings.NewReader("old"))
	must(t, err)
	key := Key{"default", blob.Digest}
	must(t, os.Mkdir(filepath.Join(root, "sha256"), 0o700))
	must(t, os.WriteFile(filepath.Join(root, "sha256", key.hex()), []byte("old"), 0o600))
	wantText(t, open(t, root), key, "old")
}

func TestDirDropsOnlyAbandonedUploads(t *testing.T) {
	root := t.TempDir()
	open(t, root)
	upload := filepath.Join(root, "arriving", "upload")
	must(t, os.WriteFile(upload, nil, 0o600))

	other := open(t, root)
	before(t, other, later())
	if err := os.Chtimes(upload, time.Time{}, time.Now().Add(-25*time.Hour)); err != nil {
		t.Fatalf("another server dropped an upload in progress: %v", err)
	}
	before(t, other, later())
	wantEmpty(t, filepath.Dir(upload))
}

func TestDirFailedUploadLeavesNothing(t *testing.T) {
	root := t.TempDir()
	_, err := open(t, root).Put(t.Context(), "a", io.MultiReader(noise(10), iotest.ErrReader(syscall.ENOSPC)))
	if !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("got %v, want ENOSPC", err)
	}
	wantEmpty(t, filepath.Join(root, "arriving"))
}
