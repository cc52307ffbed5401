package vmimages

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const pvhNote = "\x04\x00\x00\x00\x04\x00\x00\x00\x12\x00\x00\x00Xen\x00\x00\x00\x00\x01"

// bzImage wraps a kernel as the x86 boot protocol says.
func bzImage(t *testing.T, extension string, vmlinux []byte) []byte {
	const setupSectors, unpacker = 3, 100
	payload := binary.LittleEndian.AppendUint32(compress(t, extension, vmlinux), uint32(len(vmlinux)))
	setup := make([]byte, (setupSectors+1)*512+unpacker)
	setup[0x1f1] = setupSectors
	copy(setup[0x202:], "HdrS")
	binary.LittleEndian.PutUint32(setup[0x248:], unpacker)
	binary.LittleEndian.PutUint32(setup[0x24c:], uint32(len(payload)))
	return slices.Concat(setup, payload, []byte("signature"))
}

func shipped(t *testing.T, image []byte) kernel {
	return kernel{release: "6.1", image: put(t, filepath.Join(t.TempDir(), "vmlinuz"), image)}
}

func TestAKernelWithAPVHEntryIsUnpackedOnce(t *testing.T) {
	vmlinux := object(t, elf.PT_NOTE, pvhNote)
	for _, extension := range []string{".lz4", ".zst"} {
		k, cache := shipped(t, bzImage(t, extension, vmlinux)), t.TempDir()
		path, err := k.fastestImage(cache)
		must(t, err)
		if got, err := os.ReadFile(path); err != nil || !bytes.Equal(got, vmlinux) || filepath.Dir(path) != cache {
			t.Errorf("%s: %s has %d of %d bytes, %v", extension, path, len(got), len(vmlinux), err)
		}
		must(t, os.Remove(k.image))
		if again, err := k.fastestImage(cache); err != nil || again != path {
			t.Errorf("%s: the second time, %s, %v", extension, again, err)
		}
	}
}

func TestAnyOtherKernelBootsAsItIsShipped(t *testing.T) {
	for name, image := range map[string][]byte{
		"no PVH entry":        bzImage(t, ".zst", object(t, elf.PT_NOTE, "GNU\x00")),
		"a note in its code":  bzImage(t, ".zst", object(t, elf.PT_LOAD, pvhNote)),
		"another compression": bzImage(t, ".xz", object(t, elf.PT_NOTE, pvhNote)),
		"not a bzImage":       make([]byte, 4096),
		"very short":          []byte("MZ"),
	} {
		k := shipped(t, image)
		if got, err := k.fastestImage(t.TempDir()); err != nil || got != k.image {
			t.Errorf("%s: %s, %v", name, got, err)
		}
	}
}

func TestADamagedKernelIsNamedAndNotCached(t *testing.T) {
	whole := bzImage(t, ".zst", object(t, elf.PT_NOTE, pvhNote))
	spoiled := bytes.Clone(whole)
	spoiled[len(spoiled)-30] ^= 0xff
	for name, image := range map[string][]byte{"cut short": whole[:len(whole)-30], "spoiled": spoiled} {
		k, cache := shipped(t, image), t.TempDir()
		_, err := k.fastestImage(cache)
		if cached, _ := os.ReadDir(cache); err == nil || !strings.Contains(err.Error(), k.image) || len(cached) > 0 {
			t.Errorf("%s: %v, leaving %v", name, err, cached)
		}
	}
}
