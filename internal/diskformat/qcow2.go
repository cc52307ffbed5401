package diskformat

import (
	"bufio"
	"cmp"
	"compress/flate"
	"io"
	"math/bits"

	"github.com/klauspost/compress/zstd"
)

// Parts of a table's entry.
const (
	offsetMask     = 1<<56 - sector
	compressedFlag = 1 << 62
	zeroFlag       = 1
	subclusters    = 32
)

// qcow2 is an image whose header has been checked.
type qcow2 struct {
	header
	file      *io.SectionReader
	size      int64  // as the guest sees it
	cluster   uint64 // in bytes
	entrySize uint64 // of an L2 table, in bytes
	span      uint64 // how much of the guest's disk one L2 table maps
}

// mapping is where a guest's cluster is in the file. The zero value reads as zeros.
type mapping struct {
	offset, length uint64
	compressed     bool
	present        uint32 // a bit for each subcluster that is not zeros
}

func openQcow2(file *io.SectionReader) (*qcow2, error) {
	h, err := readHeader(file)
	if err != nil {
		return nil, err
	}
	if h.BackingOffset != 0 {
		return nil, errBacking
	}
	q := &qcow2{header: h, file: file, size: int64(h.Size / sector * sector), cluster: 1 << h.ClusterBits, entrySize: 8}
	if h.Incompatible&extendedL2 != 0 {
		q.entrySize = 16
	}
	q.span = q.cluster / q.entrySize * q.cluster
	if uint64(h.L1Entries)*q.span < h.Size {
		return nil, damaged("an L1 table of %d entries cannot map %d bytes", h.L1Entries, h.Size)
	}
	const minSnapshot = 40
	return q, cmp.Or(
		q.checkPlace("its L1 table", h.L1Offset, uint64(h.L1Entries)*8),
		q.checkPlace("its refcount table", h.RefcountOffset, uint64(h.RefcountClusters)*q.cluster),
		q.checkPlace("its snapshot table", h.SnapshotsOffset, uint64(h.Snapshots)*minSnapshot))
}

func (q *qcow2) checkPlace(what string, offset, length uint64) error {
	switch {
	case length == 0:
		return nil
	case offset == 0 || offset%q.cluster != 0:
		return damaged("%s is at offset %d, where none can start", what, offset)
	}
	return checkWithin(q.file, what, offset, length)
}

// checkTables makes sure that all the guest can read is in the file.
func (q *qcow2) checkTables() error {
	l1 := bufio.NewReader(io.NewSectionReader(q.file, int64(q.L1Offset), int64(q.L1Entries)*8))
	entry, table := make([]byte, 8), make([]byte, q.cluster)
	// A small file could otherwise have one table read millions of times.
	room := uint64(q.file.Size()) / q.cluster
	for start := uint64(0); start < uint64(q.size); start += q.span {
		if _, err := io.ReadFull(l1, entry); err != nil {
			return err
		}
		offset := be.Uint64(entry) & offsetMask
		if offset == 0 {
			continue
		}
		if err := q.checkPlace("an L2 table", offset, q.cluster); err != nil {
			return err
		}
		room--
		if room == 0 {
			return damaged("it has more L2 tables than the file has room for")
		}
		if _, err := q.file.ReadAt(table, int64(offset)); err != nil {
			return err
		}
		if err := q.checkL2(table, start); err != nil {
			return err
		}
	}
	return nil
}

func (q *qcow2) checkL2(table []byte, start uint64) error {
	for ; len(table) > 0 && start < uint64(q.size); table, start = table[q.entrySize:], start+q.cluster {
		var err error
		if m := q.decode(table); m.compressed {
			// It need not fill its last sector, so neither need the file.
			err = checkWithin(q.file, "a compressed cluster", m.offset, max(m.length, sector)-sector+1)
		} else {
			err = q.checkPlace("a cluster", m.offset, min(m.length, uint64(q.size)-start))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// decode interprets the L2 entry that b starts with.
func (q *qcow2) decode(b []byte) mapping {
	entry, present := be.Uint64(b), uint32(1<<subclusters-1)
	switch {
	case entry&compressedFlag != 0:
		offsetBits := 62 - (q.ClusterBits - 8)
		offset, sectors := entry&(1<<offsetBits-1), entry&(compressedFlag-1)>>offsetBits+1
		return mapping{offset: offset, length: sectors*sector - offset%sector, compressed: true}
	case q.Incompatible&extendedL2 != 0:
		present = be.Uint32(b[12:])
	case entry&zeroFlag != 0, entry&offsetMask == 0:
		return mapping{}
	}
	return mapping{offset: entry & offsetMask, length: uint64(bits.Len32(present)) * q.cluster / subclusters, present: present}
}

// ReadAt reads the disk as its guest does. The tables must have been checked.
func (q *qcow2) ReadAt(p []byte, offset int64) (n int, err error) {
	for n < len(p) {
		at := offset + int64(n)
		if at >= q.size {
			return n, io.EOF
		}
		data, err := q.readCluster(uint64(at))
		if err != nil {
			return n, err
		}
		data = data[uint64(at)%q.cluster:]
		n += copy(p[n:], data[:min(int64(len(data)), q.size-at)])
	}
	return n, nil
}

// readCluster returns the cluster that holds a guest's byte.
func (q *qcow2) readCluster(at uint64) ([]byte, error) {
	m, err := q.find(at)
	if err != nil {
		return nil, err
	}
	if m.compressed {
		return q.decompress(m)
	}
	data, err := readPadded(q.file, int64(m.offset), int64(q.cluster))
	if err != nil {
		return nil, err
	}
	for i, size := uint64(0), q.cluster/subclusters; i < subclusters; i++ {
		if m.present>>i&1 == 0 {
			clear(data[i*size:][:size])
		}
	}
	return data, nil
}

func (q *qcow2) find(at uint64) (mapping, error) {
	entry, err := readPadded(q.file, int64(q.L1Offset+at/q.span*8), 8)
	if err != nil {
		return mapping{}, err
	}
	table := be.Uint64(entry) & offsetMask
	if table == 0 {
		return mapping{}, nil
	}
	entry, err = readPadded(q.file, int64(table+at%q.span/q.cluster*q.entrySize), int64(q.entrySize))
	if err != nil {
		return mapping{}, err
	}
	return q.decode(entry), nil
}

func (q *qcow2) decompress(m mapping) ([]byte, error) {
	var r io.Reader = io.NewSectionReader(q.file, int64(m.offset), int64(m.length))
	if q.Compression == zstdCompression {
		const maxWindow = 8 << 20 // well over the largest cluster
		decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxWindow))
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		r = decoder
	} else {
		r = flate.NewReader(r)
	}
	data := make([]byte, q.cluster)
	if _, err := io.ReadFull(r, data); err != nil {
		// Not wrapped: an io.EOF here must not pass for the end of the disk.
		return nil, damaged("the cluster at offset %d does not decompress (%s)", m.offset, err.Error())
	}
	return data, nil
}
