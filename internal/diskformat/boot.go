package diskformat

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/pacer-vm/pacer/api"
)

var le = binary.LittleEndian

// architectures names the root and /usr types of the Discoverable Partitions
// Specification.
var architectures = map[string]string{
	"4f68bce3-e8cd-4db1-96e7-fbcaf984b709": "amd64",
	"8484680c-9521-48c6-9c11-b0720656f69e": "amd64",
	"b921b045-1df0-41c3-af44-4c6f280d3fae": "arm64",
	"b0e01050-ee5f-4390-949a-9101b17104e9": "arm64",
}

type partition struct {
	number       int
	lastSector   uint64
	architecture string // if its type tells
}

func hasBootSignature(head []byte) bool { return head[510] == 0x55 && head[511] == 0xaa }

func hasGPT(head []byte) bool { return bytes.HasPrefix(head[sector:], []byte("EFI PART")) }

// checkBoot says why a PC BIOS cannot boot a disk, given as its guest sees it.
func checkBoot(disk io.ReaderAt, size int64) error {
	head, err := readPadded(disk, 0, 2*sector)
	if err != nil {
		return err
	}
	partitions, err := readPartitions(disk, head, size)
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, p := range partitions {
		if p.lastSector >= uint64(size/sector) {
			return fmt.Errorf("the disk is truncated: partition %d ends at sector %d, but there are only %d (%s); copy or download it again",
				p.number, p.lastSector, size/sector, api.Bytes(size))
		}
		seen[p.architecture] = true
	}
	const bootCode = 440
	const advice = "it may be UEFI-only or of another architecture; use an amd64 image that boots by BIOS"
	switch {
	case seen["arm64"] && !seen["amd64"]:
		return errors.New("the disk's partition table says that it is for arm64, and guests are amd64; use an amd64 image that boots by BIOS")
	case !hasBootSignature(head):
		return errors.New("a PC BIOS cannot boot the disk, as its first sector does not end in 0x55AA: " + advice)
	case bytes.Count(head[:bootCode], []byte{0}) == bootCode:
		return errors.New("a PC BIOS cannot boot the disk, as its first sector has no boot code: " + advice)
	}
	return nil
}

func readPartitions(disk io.ReaderAt, head []byte, size int64) ([]partition, error) {
	const protective = 0xee
	var partitions []partition
	for i := range 4 {
		entry := head[446+16*i:]
		status, kind, first, count := entry[0], entry[4], uint64(le.Uint32(entry[8:])), uint64(le.Uint32(entry[12:]))
		switch {
		case status&0x7f != 0: // boot code, on a disk with no table
			return nil, nil
		case kind == protective:
			return readGPT(disk, head, size)
		case kind != 0 && count != 0:
			partitions = append(partitions, partition{number: i + 1, lastSector: first + count - 1})
		}
	}
	if len(partitions) == 0 {
		return readGPT(disk, head, size)
	}
	return partitions, nil
}

func readGPT(disk io.ReaderAt, head []byte, size int64) ([]partition, error) {
	if !hasGPT(head) {
		return nil, nil
	}
	const minEntry, maxTable = 128, 1 << 20
	header := head[sector:]
	first, count, entrySize := le.Uint64(header[72:]), uint64(le.Uint32(header[80:])), uint64(le.Uint32(header[84:]))
	switch {
	case entrySize < minEntry || count*entrySize > maxTable:
		return nil, fmt.Errorf("the disk's partition table is damaged: it claims %d entries of %d bytes", count, entrySize)
	case first >= uint64(size/sector):
		return nil, fmt.Errorf("the disk is truncated: its partition table is at sector %d, but there are only %d; copy or download it again", first, size/sector)
	}
	table, err := readPadded(disk, int64(first)*sector, int64(count*entrySize))
	if err != nil {
		return nil, err
	}
	var partitions []partition
	for i := range count {
		entry := table[i*entrySize:]
		if [16]byte(entry) != [16]byte{} {
			kind := fmt.Sprintf("%08x-%04x-%04x-%x-%x", le.Uint32(entry), le.Uint16(entry[4:]), le.Uint16(entry[6:]), entry[8:10], entry[10:16])
			partitions = append(partitions, partition{int(i) + 1, le.Uint64(entry[40:]), architectures[kind]})
		}
	}
	return partitions, nil
}
