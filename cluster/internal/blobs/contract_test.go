package blobs

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/pacer-vm/pacer/api"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, s Store, tenant, text string) Key {
	t.Helper()
	blob, err := s.Put(t.Context(), tenant, strings.NewReader(text))
	must(t, err)
	return Key{tenant, blob.Digest}
}

func wantText(t *testing.T, s Store, key Key, want string) {
	t.Helper()
	content, err := s.Open(t.Context(), key)
	must(t, err)
	defer content.Close()
	must(t, iotest.TestReader(content, []byte(want)))
}

func wantAbsent(t *testing.T, s Store, key Key) {
	t.Helper()
	if _, err := s.Open(t.Context(), key); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("opening %v: %v, want that it does not exist", key, err)
	}
}

func before(t *testing.T, s Store, when time.Time) []Key {
	t.Helper()
	keys, err := s.Before(t.Context(), when)
	must(t, err)
	slices.SortFunc(keys, func(a, b Key) int { return strings.Compare(a.Tenant, b.Tenant) })
	return keys
}

func later() time.Time { return time.Now().Add(time.Hour) }

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

// testContract checks what Store promises. Each call of open gives an empty store.
func testContract(t *testing.T, open func(*testing.T) Store) {
	for name, test := range map[string]func(*testing.T, Store){
		"reading": testReading, "large": testLarge, "has": testHas, "tenants": testTenants,
		"bad names": testBadNames, "failed upload": testFailedUpload, "collection": testCollection,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

func testReading(t *testing.T, s Store) {
	for _, text := range []string{"", "x", "some more text"} {
		wantText(t, s, put(t, s, "a", text), text)
	}
}

func testLarge(t *testing.T, s Store) {
	data, err := io.ReadAll(noise(33<<20 + 1))
	must(t, err)
	blob, err := s.Put(t.Context(), "a", bytes.NewReader(data))
	must(t, err)
	content, err := s.Open(t.Context(), Key{"a", blob.Digest})
	must(t, err)
	defer content.Close()
	middle := make([]byte, 100)
	if _, err := content.ReadAt(middle, 16<<20-50); err != nil || !bytes.Equal(middle, data[16<<20-50:][:100]) {
		t.Errorf("the middle differs, or: %v", err)
	}
	if got, err := api.CopyBlob(io.Discard, content); err != nil || got != blob {
		t.Errorf("read %v, %v; want %v", got, err, blob)
	}
}

func testHas(t *testing.T, s Store) {
	digest := put(t, s, "a", "four").Digest
	for _, c := range []struct {
		tenant string
		size   api.Bytes
		want   bool
	}{{"a", 4, true}, {"a", 5, false}, {"b", 4, false}, {"../a", 4, false}} {
		if got, err := s.Has(t.Context(), c.tenant, api.Blob{Digest: digest, Size: c.size}); got != c.want || err != nil {
			t.Errorf("%+v: got %v, %v", c, got, err)
		}
	}
}

func testTenants(t *testing.T, s Store) {
	a := put(t, s, "a", "secret")
	for _, tenant := range []string{"b", "default", System} {
		wantAbsent(t, s, Key{tenant, a.Digest})
		own := put(t, s, tenant, "secret")
		must(t, s.Remove(t.Context(), own, later()))
		wantAbsent(t, s, own)
	}
	wantText(t, s, a, "secret")
}

func testBadNames(t *testing.T, s Store) {
	a := put(t, s, "a", "text")
	for _, tenant := range []string{"", "..", "b/../a", "A", "_a", "a\n", strings.Repeat("a", 64)} {
		wantAbsent(t, s, Key{tenant, a.Digest})
		must(t, s.Remove(t.Context(), Key{tenant, a.Digest}, later()))
		if _, err := s.Put(t.Context(), tenant, strings.NewReader("")); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("storing for %q: %v", tenant, err)
		}
	}
	wantAbsent(t, s, keyOf("b", "../../a/sha256/"+a.hex()))
	wantText(t, s, a, "text")
}

func testFailedUpload(t *testing.T, s Store) {
	cut := errors.New("cut short")
	_, err := s.Put(t.Context(), "a", io.MultiReader(noise(10), iotest.ErrReader(cut)))
	if !errors.Is(err, cut) || errors.Is(err, api.ErrUnavailable) {
		t.Errorf("got %v, want the reader's error", err)
	}
	if keys := before(t, s, later()); len(keys) > 0 {
		t.Errorf("it left %v", keys)
	}
}

func testCollection(t *testing.T, s Store) {
	start := time.Now()
	put(t, s, System, "marker")
	keys := []Key{put(t, s, "a", "old"), put(t, s, "default", "renewed")}
	if got := before(t, s, start); len(got) > 0 {
		t.Errorf("%v are listed as older than they are", got)
	}
	// A store's times may be as coarse as a second.
	var since time.Time
	for ; !slices.Equal(before(t, s, since), keys); since = time.Now() {
		if time.Since(start) > 30*time.Second {
			t.Fatalf("listed %v, want %v", before(t, s, since), keys)
		}
		time.Sleep(10 * time.Millisecond)
	}
	put(t, s, "default", "renewed")
	if got := before(t, s, since); !slices.Equal(got, keys[:1]) {
		t.Errorf("after a renewal listed %v, want %v", got, keys[:1])
	}
	for _, key := range slices.Repeat(keys, 2) {
		must(t, s.Remove(t.Context(), key, since))
	}
	wantAbsent(t, s, keys[0])
	wantText(t, s, keys[1], "renewed")
}
