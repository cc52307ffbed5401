package packs

import (
	"bytes"
	"cmp"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/pacer-vm/pacer/api"
)

// host writes checkpoints of one file, to a store in memory.
type host struct {
	*testing.T
	dir   string
	blobs map[api.Digest][]byte
	last  Written
	key   Key
}

const name = "memory"

func newHost(t *testing.T) *host {
	return &host{T: t, dir: t.TempDir(), blobs: map[api.Digest][]byte{}}
}

func (h *host) check(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *host) write() Written {
	written, err := Write(h.Context(), h.dir, []string{name}, h.last.Index, h.key, func(content *io.SectionReader) (api.Blob, error) {
		var stored bytes.Buffer
		blob, err := api.CopyBlob(&stored, content)
		h.blobs[blob.Digest] = stored.Bytes()
		return blob, err
	})
	h.check(err)
	h.last = written
	return written
}

// read fetches only what the last checkpoint says that it needs.
func (h *host) read(limits map[string]api.Bytes) ([]byte, error) {
	dir := h.TempDir()
	err := Read(dir, h.last.Manifest, limits, h.key, func(blob api.Blob, to *os.File) error {
		if blob != h.last.Manifest && !slices.Contains(h.last.Packs, blob) {
			return os.ErrNotExist
		}
		return blob.Copy(to, bytes.NewReader(h.blobs[blob.Digest]))
	})
	if err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Join(dir, name))
}

// roundTrip checkpoints some content, and sees that it comes back.
func (h *host) roundTrip(content []byte) Written {
	h.Helper()
	h.check(os.WriteFile(filepath.Join(h.dir, name), content, 0o600))
	written := h.write()
	if got, err := h.read(map[string]api.Bytes{name: api.GiB}); err != nil || !bytes.Equal(got, content) {
		h.Fatalf("%d bytes come back as %d others: %v", len(content), len(got), err)
	}
	return written
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func TestOnlyWhatHasChangedIsSentEvenIfTheRestHasShifted(t *testing.T) {
	h, content := newHost(t), noise(1, 8<<20)
	first := h.roundTrip(content)
	second := h.roundTrip(slices.Insert(content, 100_000, noise(2, 4104)...))
	if second.Sent > first.Sent/20 {
		t.Errorf("the first sent %s, and the second %s", first.Sent, second.Sent)
	}
}

func TestAnySeriesOfChangesComesBackAndKeepsLittleThatIsStale(t *testing.T) {
	h, rng, content := newHost(t), rand.New(rand.NewPCG(1, 1)), noise(0, 2<<20)
	for round := range 20 {
		at := rng.IntN(len(content))
		switch length := rng.IntN(len(content) - at); rng.IntN(4) {
		case 0:
			clear(content[at:][:length/4])
		case 1:
			copy(content[at:], content[:length/2])
		default:
			copy(content[at:], noise(byte(round+1), length))
		}
		var kept api.Bytes
		for _, pack := range h.roundTrip(content).Packs {
			kept += pack.Size
		}
		if kept > 3*api.Bytes(len(content)) {
			t.Fatalf("after %d rounds, its packs take %s", round, kept)
		}
	}
}

func TestHolesAreNeitherReadNorWritten(t *testing.T) {
	h := newHost(t)
	disk, err := os.Create(filepath.Join(h.dir, name))
	h.check(err)
	_, err = disk.WriteAt([]byte("written"), 4<<20)
	h.check(cmp.Or(err, disk.Truncate(8<<20), disk.Close()))
	written := h.write()
	got, err := h.read(map[string]api.Bytes{name: 8 << 20})
	if err != nil || len(got) != 8<<20 || bytes.Index(got, []byte("written")) != 4<<20 || written.Size > api.MiB {
		t.Errorf("%+v, %v", written, err)
	}
}

func TestACheckpointThatIsDamagedOrHasOtherFilesIsRefused(t *testing.T) {
	h := newHost(t)
	written := h.roundTrip(noise(1, 1<<20))
	for what, limits := range map[string]map[string]api.Bytes{
		"another file": {"scratch": api.GiB}, "too few": {name: api.GiB, "scratch": api.GiB}, "one that is too large": {name: api.KiB},
	} {
		if _, err := h.read(limits); err == nil {
			t.Errorf("one with %s is read", what)
		}
	}
	h.blobs[written.Packs[0].Digest][500]++
	if _, err := h.read(map[string]api.Bytes{name: api.GiB}); err == nil {
		t.Error("a damaged pack is read")
	}
}

func TestAPieceMustLieWithinItsFileAndNameAPack(t *testing.T) {
	for _, p := range []piece{{At: 90, Length: 20}, {At: -1, Length: 1}, {Length: 1, Pack: 1}, {Length: 1, Offset: -1}, {At: 1, Length: 1<<63 - 1}} {
		m := manifest{Version: manifestVersion, Packs: make([]api.Blob, 1), Files: []file{{Name: name, Size: 100, Pieces: []piece{p}}}}
		if m.check(map[string]api.Bytes{name: 100}) == nil {
			t.Errorf("%+v passes", p)
		}
	}
}

func TestAKeyLeavesNothingInClear(t *testing.T) {
	content := noise(1, 1<<20) // which compression leaves as it is
	for _, key := range []Key{nil, noise(2, 32)} {
		h := newHost(t)
		h.key = key
		pack := h.blobs[h.roundTrip(content).Packs[0].Digest]
		if inClear := bytes.Contains(pack, content[1000:1032]); inClear != (key == nil) {
			t.Errorf("with the key %x, its content is in clear: %t", key, inClear)
		}
	}
}
