package diskformat

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/internal/programs"
)

const (
	diskSize  = 256 << 10
	arm64Root = "\x45\xb0\x21\xb9\xf0\x1d\xc3\x41\xaf\x44\x4c\x6f\x28\x0d\x3f\xae"
	amd64Root = "\xe3\xbc\x68\x4f\xcd\xe8\xb1\x4d\x96\xe7\xfb\xca\xf9\x84\xb7\x09"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func section(b []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(b), 0, int64(len(b)))
}

// mbrDisk boots, and has a partition with a hole in it that reaches its end.
func mbrDisk() []byte {
	disk := make([]byte, diskSize)
	copy(disk, "\xeb\x63\x90")
	copy(disk[510:], "\x55\xaa")
	disk[446], disk[450] = 0x80, 0x83
	le.PutUint32(disk[454:], 8)
	le.PutUint32(disk[458:], diskSize/sector-8)
	for i := diskSize * 5 / 8; i < diskSize; i++ {
		disk[i] = byte(i / 7)
	}
	return disk
}

func gptDisk(kind string) []byte {
	disk := mbrDisk()
	disk[446], disk[450] = 0, 0xee
	le.PutUint32(disk[458:], 1<<32-1)
	copy(disk[sector:], "EFI PART")
	le.PutUint64(disk[sector+72:], 2)
	le.PutUint32(disk[sector+80:], 128)
	le.PutUint32(disk[sector+84:], 128)
	copy(disk[2*sector:], kind)
	le.PutUint64(disk[2*sector+40:], diskSize/sector-34)
	return disk
}

// qemuImg runs a command beside a file named raw, and returns the file named out.
func qemuImg(t testing.TB, raw []byte, command string) []byte {
	t.Helper()
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "raw"), raw, 0o600))
	_, err := programs.Output(t.Context(), dir, "qemu-img", strings.Fields(command)...)
	check(t, err)
	out, err := os.ReadFile(filepath.Join(dir, "out"))
	check(t, err)
	return out
}

func toQcow2(t testing.TB, raw []byte, options string) []byte {
	t.Helper()
	return qemuImg(t, raw, "convert -f raw -O qcow2 "+options+" raw out")
}

func patched(image []byte, offset int, with string) []byte {
	image = bytes.Clone(image)
	copy(image[offset:], with)
	return image
}

func wantRefusal(t *testing.T, name string, image []byte, words string) {
	t.Helper()
	if disk, err := Inspect(section(image)); err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("%s: got %v, %v; want an error with %q", name, disk, err, words)
	}
}
