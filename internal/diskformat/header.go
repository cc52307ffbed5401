package diskformat

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/pacer-vm/pacer/api"
)

const qcow2Magic = "QFI\xfb"

var be = binary.BigEndian

// header starts a qcow2 file. See docs/interop/qcow2 in QEMU's source.
type header struct {
	Magic, Version   uint32
	BackingOffset    uint64
	BackingLength    uint32
	ClusterBits      uint32
	Size             uint64
	Encryption       uint32
	L1Entries        uint32
	L1Offset         uint64
	RefcountOffset   uint64
	RefcountClusters uint32
	Snapshots        uint32
	SnapshotsOffset  uint64
	version3
}

type version3 struct {
	Incompatible, Compatible, Autoclear uint64
	RefcountOrder, Length               uint32
	Compression                         uint8
}

// The incompatible features.
const (
	dirty = 1 << iota // only refcounts are stale, and a reader needs none
	corrupt
	externalData
	otherCompression
	extendedL2
	knownFeatures = 1<<iota - 1
)

const (
	v2Length, v3Length = 72, 104
	zstdCompression    = 1
	standAlone         = "make it stand alone with: qemu-img convert -O qcow2 DISK new.qcow2"
)

var (
	errBacking   = errors.New("the qcow2 image names a backing file; " + standAlone)
	errDataFile  = errors.New("the qcow2 image names an external data file; " + standAlone)
	errEncrypted = errors.New("the qcow2 image is encrypted; make a plain copy with qemu-img convert")
)

func damaged(format string, args ...any) error {
	return fmt.Errorf("the qcow2 image is damaged: %s; see what qemu-img check says", fmt.Sprintf(format, args...))
}

func readHeader(file *io.SectionReader) (header, error) {
	var h header
	if err := checkWithin(file, "its header", 0, sector); err != nil {
		return h, err
	}
	if err := binary.Read(io.NewSectionReader(file, 0, sector), be, &h); err != nil {
		return h, err
	}
	// What follows a short header is extensions, not fields.
	if h.Version == 2 {
		h.version3 = version3{Length: v2Length}
	}
	if h.Length <= v3Length {
		h.Compression = 0
	}
	if err := h.check(); err != nil {
		return h, err
	}
	cluster, err := readPadded(file, 0, 1<<h.ClusterBits)
	if err != nil {
		return h, err
	}
	return h, checkExtensions(cluster[h.Length:])
}

func (h header) check() error {
	const rawExternalData = 1 << 1
	const maxL1Entries = 32 * api.MiB / 8 // QEMU's own limit
	switch {
	case h.Version != 2 && h.Version != 3:
		return fmt.Errorf("the image is qcow version %d, not 2 or 3; convert it with: qemu-img convert -O qcow2 DISK new.qcow2", h.Version)
	case h.Incompatible&externalData != 0, h.Autoclear&rawExternalData != 0:
		return errDataFile
	case h.Encryption != 0:
		return errEncrypted
	case h.Incompatible&corrupt != 0:
		return errors.New("the qcow2 image is marked corrupt; repair it with: qemu-img check -r all DISK")
	case h.Incompatible&^knownFeatures != 0:
		return fmt.Errorf("the qcow2 image needs unknown features (%#x); rewrite it with: qemu-img convert -O qcow2 DISK new.qcow2", h.Incompatible&^knownFeatures)
	case h.ClusterBits < 9, h.ClusterBits > 21, h.Incompatible&extendedL2 != 0 && h.ClusterBits < 14:
		return damaged("its clusters are of 2^%d bytes", h.ClusterBits)
	case h.Version == 3 && h.Length < v3Length, h.Length%8 != 0, h.Length > 1<<h.ClusterBits:
		return damaged("its header is of %d bytes", h.Length)
	case h.Compression > zstdCompression, (h.Compression != 0) != (h.Incompatible&otherCompression != 0):
		return damaged("its compression type %d is unknown or at odds with its features", h.Compression)
	case h.RefcountOrder > 6:
		return damaged("its refcounts are of 2^%d bits", h.RefcountOrder)
	case h.L1Entries > uint32(maxL1Entries):
		return damaged("its L1 table has %d entries", h.L1Entries)
	}
	return checkSize(h.Size)
}

// checkExtensions is given the first cluster from the header's end.
func checkExtensions(area []byte) error {
	const end, dataFileName, encryptionHeader = 0, 0x44415441, 0x0537be77
	for len(area) >= 8 {
		kind, length := be.Uint32(area), uint64(be.Uint32(area[4:]))
		switch {
		case kind == end:
			return nil
		case kind == dataFileName:
			return errDataFile
		case kind == encryptionHeader:
			return errEncrypted
		case length > uint64(len(area)-8):
			return damaged("header extension %#x runs past the first cluster", kind)
		}
		area = area[8+(length+7)&^7:]
	}
	return nil
}

func checkWithin(file *io.SectionReader, what string, offset, length uint64) error {
	if size := uint64(file.Size()); offset > size || length > size-offset {
		return fmt.Errorf("the qcow2 image is truncated: %s needs %d bytes at offset %d, but the file has %d; copy or download it again", what, length, offset, size)
	}
	return nil
}
