package pack

import (
	"cmp"
	"encoding/binary"
	"errors"
	"os"
)

// wrapper is the directory that stands for the root in the tar given to sqfstar.
// sqfstar ignores an entry for the root itself, and version 4.5 gives the root
// the current user and time, despite -root-uid and -root-time.
const wrapper = "r/"

var le = binary.LittleEndian

// superblock is the start of a squashfs.
type superblock struct {
	_                [32]byte
	Root             int64 // an inode's block << 16 | its offset in the block
	_                [24]byte
	Inodes, Listings int64 // where the tables start
}

// reroot makes the wrapper the root of a squashfs whose inodes are uncompressed.
func reroot(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return cmp.Or(rerootFile(file), file.Close())
}

func rerootFile(file *os.File) error {
	var super superblock
	if err := binary.Read(file, le, &super); err != nil {
		return err
	}
	var outer struct {
		Kind   uint16
		_      [14]byte
		Block  uint32
		_      [6]byte
		Offset uint16
	}
	oldRoot := record{file, super.Inodes + super.Root>>16, super.Root & 0xffff}
	if err := oldRoot.read(&outer); err != nil {
		return err
	}
	var listing struct {
		Others, Block, _ uint32
		Offset           uint16
		_                [6]byte
		Name             byte
	}
	if err := (record{file, super.Listings + int64(outer.Block), int64(outer.Offset)}).read(&listing); err != nil {
		return err
	}
	const basicDirectory, rootField, timeField = 1, 32, 8
	if outer.Kind != basicDirectory || listing.Others != 0 || listing.Name != wrapper[0] {
		return errors.New("sqfstar wrote a root directory of an unknown form; use squashfs-tools 4.5")
	}
	_, err := file.WriteAt(le.AppendUint64(nil, uint64(listing.Block)<<16|uint64(listing.Offset)), rootField)
	// The old root is out of reach, but its time would still change the digest.
	return cmp.Or(err, oldRoot.zero(timeField, timeField+4))
}

// record is a place in a table. It is read and written by the byte, since the
// header of the table's next block may split it anywhere.
type record struct {
	file          *os.File
	block, offset int64
}

func (r record) position(i int) int64 {
	const blockSize, blockHeader = 8192, 2
	at := r.offset + int64(i)
	return r.block + at + (1+at/blockSize)*blockHeader
}

func (r record) read(into any) error {
	b := make([]byte, binary.Size(into))
	for i := range b {
		if _, err := r.file.ReadAt(b[i:i+1], r.position(i)); err != nil {
			return err
		}
	}
	_, err := binary.Decode(b, le, into)
	return err
}

func (r record) zero(from, to int) error {
	for i := from; i < to; i++ {
		if _, err := r.file.WriteAt([]byte{0}, r.position(i)); err != nil {
			return err
		}
	}
	return nil
}
