package storage

import (
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
)

func newCache(t *testing.T) *ImageCache {
	cache, err := OpenImageCache(t.TempDir(), api.MiB)
	if err != nil {
		t.Fatal(err)
	}
	return cache
}

func imageOf(letter string, size api.Bytes) api.Blob {
	return api.Blob{Digest: api.Digest("sha256:" + strings.Repeat(letter, 64)), Size: size}
}

func TestFetchingAheadEvictsNothingThatIsNeededSooner(t *testing.T) {
	cache := newCache(t)
	soon, late := imageOf("a", 600*api.KiB), imageOf("b", 600*api.KiB)
	fetch := func(image api.Blob, in time.Duration) error {
		return cache.Fetch(t.Context(), image, time.Now().Add(in), func(*os.File) error { return nil })
	}
	if first, second := fetch(soon, time.Minute), fetch(late, time.Hour); first != nil || !errors.Is(second, errNoRoom) {
		t.Errorf("got %v, and then %v", first, second)
	}
	if err := fetch(late, 0); err != nil || len(cache.List()) != 1 {
		t.Errorf("for a start now: %v, with %v", err, cache.List())
	}
}

func TestAFetchThatFailsLeavesNothing(t *testing.T) {
	cache := newCache(t)
	damaged := errors.New("damaged")
	err := cache.Fetch(t.Context(), imageOf("a", api.KiB), time.Now(), func(w *os.File) error {
		_, _ = io.WriteString(w, "other")
		return damaged
	})
	if files, _ := os.ReadDir(cache.dir); !errors.Is(err, damaged) || len(files)+len(cache.List()) > 0 {
		t.Errorf("%v, leaving %v", err, files)
	}
}
