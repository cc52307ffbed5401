package vmimages

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"syscall"
)

// A data set's disk is an uncompressed EROFS: a superblock, the inodes, and then each file in whole blocks.
//
// A guest that has it mounted may be carried on by another host, which makes the disk anew. So the same
// files must give the very same bytes on every host and in every version, which no mkfs promises.

// DataFile is a file, a link or an empty directory of a data set.
type DataFile struct {
	Name                        string
	Size                        int64
	Executable, Directory, Link bool
}

// These are as in the kernel's fs/erofs/erofs_fs.h.
type (
	erofsSuperblock struct {
		Magic, _, _   uint32
		BlockBits, _  uint8
		Root          uint16
		Inodes, _     uint64
		_, Blocks     uint32
		InodesAtBlock uint32
	}
	erofsInode struct {
		Format, _, Mode, _   uint16
		Size                 uint64
		Block, Number, _, _  uint32
		Modified             uint64
		_, Links, _, _, _, _ uint32
	}
	erofsEntry struct {
		Inode   uint64
		NameAt  uint16
		Type, _ uint8
	}
)

const (
	erofsMagic                  = 0xe0f5e1e2
	superblockAt                = 1024
	inodeSize, entrySize        = 64, 12
	extendedInode               = 1
	modified             uint64 = 946684800 // 2000-01-01, since some archivers refuse 1970
)

type dataNode struct {
	mode     uint16
	size     int64
	number   int // from 1, since readdir skips inode 0
	block    int64
	parent   *dataNode
	children map[string]*dataNode // nil unless it is a directory
}

// id is where n's inode is, in the units that EROFS names it by.
func (n *dataNode) id() uint64 { return uint64(n.number) * inodeSize / 32 }

// MakeDataDisk writes all of a disk but the content of its files, whose names must be valid together. It
// returns where on the disk each one's content belongs. That of a link is its target.
func MakeDataDisk(disk *os.File, files []DataFile) (offsets []int64, err error) {
	nodes, leaves := dataTree(files)
	blocksOf := func(size int64) int64 { return (size + blockSize - 1) / blockSize }
	next := 1 + blocksOf(int64(len(nodes)+1)*inodeSize)
	inodes := make([]erofsInode, len(nodes)+1)
	for _, n := range nodes {
		links := 1
		n.block = next
		if n.children != nil {
			listing, subdirectories := n.listing()
			n.size, links = int64(len(listing)), 2+subdirectories
			_, writeErr := disk.WriteAt(listing, n.block*blockSize)
			err = cmp.Or(err, writeErr)
		}
		next += blocksOf(n.size)
		inodes[n.number] = erofsInode{
			Format: extendedInode, Mode: n.mode, Size: uint64(n.size), Block: uint32(n.block), Number: uint32(n.number), Modified: modified, Links: uint32(links),
		}
	}
	for _, n := range leaves {
		offsets = append(offsets, n.block*blockSize)
	}
	super := erofsSuperblock{Magic: erofsMagic, BlockBits: 12, Root: uint16(nodes[0].id()), Inodes: uint64(len(nodes)), Blocks: uint32(next), InodesAtBlock: 1}
	return offsets, cmp.Or(err, disk.Truncate(next*blockSize),
		binary.Write(io.NewOffsetWriter(disk, superblockAt), binary.LittleEndian, super),
		binary.Write(io.NewOffsetWriter(disk, blockSize), binary.LittleEndian, inodes))
}

// dataTree returns every node, the root first, and that of each file.
func dataTree(files []DataFile) (nodes, leaves []*dataNode) {
	add := func(parent *dataNode, f DataFile) *dataNode {
		n := &dataNode{mode: syscall.S_IFREG | 0o444, size: f.Size, number: len(nodes) + 1}
		switch {
		case f.Directory:
			n.mode, n.parent, n.children = syscall.S_IFDIR|0o555, cmp.Or(parent, n), map[string]*dataNode{}
		case f.Link:
			n.mode = syscall.S_IFLNK | 0o777
		case f.Executable:
			n.mode |= 0o111
		}
		nodes = append(nodes, n)
		return n
	}
	root := add(nil, DataFile{Directory: true})
	for _, f := range files {
		dir, names := root, strings.Split(f.Name, "/")
		for _, name := range names[:len(names)-1] {
			if dir.children[name] == nil {
				dir.children[name] = add(dir, DataFile{Directory: true})
			}
			dir = dir.children[name]
		}
		leaf := add(dir, f)
		dir.children[names[len(names)-1]], leaves = leaf, append(leaves, leaf)
	}
	return nodes, leaves
}

// listing returns a directory's content. Each block has some entries and then their names, all in order of name.
func (n *dataNode) listing() (content []byte, subdirectories int) {
	entries := maps.Clone(n.children)
	entries["."], entries[".."] = n, n.parent
	for names := slices.Sorted(maps.Keys(entries)); len(names) > 0; {
		count, size := 0, 0
		for count < len(names) && size+entrySize+len(names[count]) <= blockSize {
			size += entrySize + len(names[count])
			count++
		}
		block, nameAt := new(bytes.Buffer), count*entrySize
		for _, name := range names[:count] {
			kind := map[uint16]uint8{syscall.S_IFREG: 1, syscall.S_IFDIR: 2, syscall.S_IFLNK: 7}[entries[name].mode&syscall.S_IFMT]
			_ = binary.Write(block, binary.LittleEndian, erofsEntry{Inode: entries[name].id(), NameAt: uint16(nameAt), Type: kind}) // a buffer takes it all
			nameAt += len(name)
			if entries[name].children != nil && name != "." && name != ".." {
				subdirectories++
			}
		}
		block.WriteString(strings.Join(names[:count], ""))
		content = append(content, make([]byte, -len(content)&(blockSize-1))...)
		content, names = append(content, block.Bytes()...), names[count:]
	}
	return content, subdirectories
}
