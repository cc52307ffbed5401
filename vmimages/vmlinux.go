package vmimages

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// fastestImage returns the form of a kernel that boots soonest.
//
// A bzImage unpacks itself at every boot, which under emulation is a quarter of
// the whole. QEMU can enter the unpacked kernel directly, if that has a PVH entry
// point. Any other kernel boots as it is shipped.
func (k kernel) fastestImage(cache string) (string, error) {
	path := filepath.Join(cache, "vmlinux-"+k.release)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	image, err := os.ReadFile(k.image)
	if err != nil {
		return "", err
	}
	unpacked, err := unpack(image)
	if err != nil {
		return "", fmt.Errorf("unpacking %s: %w", k.image, err)
	}
	if !hasPVHEntry(unpacked) {
		return k.image, nil
	}
	return path, renameio.WriteFile(path, unpacked, 0o644)
}

// unpack returns nil for a kernel in a format that it does not know. The offsets
// are those of the x86 boot protocol, version 2.08 and later.
func unpack(bzImage []byte) ([]byte, error) {
	const setupSectors, magic, payloadOffset, payloadLength, trailer = 0x1f1, 0x202, 0x248, 0x24c, 4
	if len(bzImage) < payloadLength+4 || string(bzImage[magic:magic+4]) != "HdrS" {
		return nil, nil
	}
	start := (int(bzImage[setupSectors])+1)*512 + int(binary.LittleEndian.Uint32(bzImage[payloadOffset:]))
	end := start + int(binary.LittleEndian.Uint32(bzImage[payloadLength:])) - trailer
	if end < start || end > len(bzImage) {
		return nil, io.ErrUnexpectedEOF
	}
	switch payload := bzImage[start:end]; {
	case bytes.HasPrefix(payload, []byte("\x02\x21\x4c\x18")):
		return io.ReadAll(lz4.NewReader(bytes.NewReader(payload)))
	case bytes.HasPrefix(payload, []byte("\x28\xb5\x2f\xfd")):
		return zstd.DecodeTo(nil, payload)
	}
	return nil, nil
}

func hasPVHEntry(vmlinux []byte) bool {
	const note = "\x12\x00\x00\x00Xen\x00" // the type, XEN_ELFNOTE_PHYS32_ENTRY, and the name
	file, err := elf.NewFile(bytes.NewReader(vmlinux))
	if err != nil {
		return false
	}
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_NOTE {
			continue
		}
		if notes, err := io.ReadAll(segment.Open()); err == nil && bytes.Contains(notes, []byte(note)) {
			return true
		}
	}
	return false
}
