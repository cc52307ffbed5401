// Package packs turns a checkpoint's files into blobs, and back.
//
// A file is cut into chunks where its content says, and not at fixed offsets, because a guest's memory is
// saved as a stream in which one more page shifts all that follow. New chunks go into packs, which are
// compressed. A manifest says which piece of which pack belongs where, and may name the packs of the
// checkpoint before. It calls neither libvirt nor the servers.
package packs

import (
	"cmp"
	"io"
	"os"

	"github.com/pacer-vm/pacer/api"
)

const (
	// packSize, before compression, keeps a large guest's list of packs short enough for the log.
	packSize = 128 * api.MiB
	// maxManifest, before compression, has room for some millions of pieces.
	maxManifest = 256 * api.MiB

	manifestVersion = 1
)

type manifest struct {
	Version int        `json:"v"`
	Packs   []api.Blob `json:"packs"`
	Files   []file     `json:"files"`
}

// file is zeros, but for its pieces.
type file struct {
	Name   string  `json:"name"`
	Size   int64   `json:"size"`
	Pieces []piece `json:"pieces"`
}

type piece struct {
	At     int64 `json:"at"` // in the file
	Length int64 `json:"length"`
	Pack   int   `json:"pack"`
	Offset int64 `json:"offset"` // in the pack, before compression
}

// add appends a piece, or makes the last one longer.
func (f *file) add(p piece) {
	if n := len(f.Pieces); n > 0 {
		if last := &f.Pieces[n-1]; last.Pack == p.Pack && last.At+last.Length == p.At && last.Offset+last.Length == p.Offset {
			last.Length += p.Length
			return
		}
	}
	f.Pieces = append(f.Pieces, p)
}

// Store puts content in the blob store.
type Store func(content *io.SectionReader) (api.Blob, error)

// Fetch copies a blob to a file that is empty, and fails unless it has that very content.
type Fetch func(blob api.Blob, to *os.File) error

// tempFile returns one in dir that is gone once it is closed.
func tempFile(dir string) (*os.File, error) {
	f, err := os.CreateTemp(dir, "pack")
	if err != nil {
		return nil, err
	}
	return f, os.Remove(f.Name())
}

func empty(f *os.File) error {
	_, err := f.Seek(0, io.SeekStart)
	return cmp.Or(err, f.Truncate(0))
}
