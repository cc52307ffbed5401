package packs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"
	"github.com/restic/chunker"
	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/api"
)

// A smaller chunk sends less beside each page that has changed, and takes more of the agent's memory: about 100 bytes each.
const (
	smallestChunk, largestChunk = 16 << 10, 256 << 10
	chunkBits                   = 15 // a chunk ends on average 2^15 bytes past the smallest
	// polynomial is irreducible, as a Rabin fingerprint needs.
	polynomial chunker.Pol = 0x3da3358b4dc173
)

// Index says where the chunks of a checkpoint are. The zero value has none.
type Index map[[16]byte]place

type place struct {
	pack   *pack
	offset int64
}

type pack struct {
	blob api.Blob // zero until it is stored
	size int64    // before compression
}

// Written is a checkpoint whose blobs are stored.
type Written struct {
	Manifest   api.Blob
	Packs      []api.Blob
	Size, Sent api.Bytes // of its files without their holes, and of the blobs that are new
	// Index is for writing the next one, which may count on it only once the cluster has taken this one.
	Index Index
}

// writer is one call of Write.
type writer struct {
	key      Key
	store    Store
	previous Index
	written  Written

	packs  []*pack
	number map[*pack]int   // among those
	used   map[*pack]int64 // how much of each

	filling    *pack // nil between packs
	spool      *os.File
	compressor *zstd.Encoder
}

// Write stores some files of a directory, but for the chunks that the previous checkpoint has.
func Write(ctx context.Context, dir string, names []string, previous Index, key Key, store Store) (Written, error) {
	spool, err := tempFile(dir)
	if err != nil {
		return Written{}, err
	}
	defer spool.Close()
	compressor, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return Written{}, err
	}
	w := writer{
		key: key, store: store, previous: previous, written: Written{Index: Index{}},
		number: map[*pack]int{}, used: map[*pack]int64{}, spool: spool, compressor: compressor,
	}
	m := manifest{Version: manifestVersion}
	for _, name := range names {
		f, err := w.addFile(ctx, filepath.Join(dir, name))
		if err != nil {
			return Written{}, err
		}
		m.Files = append(m.Files, f)
	}
	if err := w.storePack(); err != nil {
		return Written{}, err
	}
	for _, p := range w.packs {
		m.Packs = append(m.Packs, p.blob)
	}
	w.written.Packs = m.Packs
	w.forgetSparsePacks()
	err = w.storeManifest(m)
	return w.written, err
}

func (w *writer) addFile(ctx context.Context, path string) (file, error) {
	content, err := os.Open(path)
	if err != nil {
		return file{}, err
	}
	defer content.Close()
	f := file{Name: filepath.Base(path)}
	f.Size, err = content.Seek(0, io.SeekEnd)
	cutter, buffer := chunker.NewWithBoundaries(nil, polynomial, smallestChunk, largestChunk), make([]byte, largestChunk)
	for end := int64(0); err == nil; {
		var start int64
		start, end, err = nextData(content, end)
		if err == nil {
			cutter.ResetWithBoundaries(io.NewSectionReader(content, start, end-start), polynomial, smallestChunk, largestChunk)
			cutter.SetAverageBits(chunkBits)
			err = w.addChunks(ctx, &f, start, cutter, buffer)
		}
	}
	if errors.Is(err, unix.ENXIO) { // the rest is a hole
		return f, nil
	}
	return file{}, err
}

// nextData returns the first stretch of a sparse file, from an offset on, that is no hole.
func nextData(f *os.File, from int64) (start, end int64, err error) {
	start, err = f.Seek(from, unix.SEEK_DATA)
	if err == nil {
		end, err = f.Seek(start, unix.SEEK_HOLE)
	}
	return start, end, err
}

var zeros [largestChunk]byte

func (w *writer) addChunks(ctx context.Context, f *file, start int64, cutter *chunker.Chunker, buffer []byte) error {
	for ctx.Err() == nil {
		chunk, err := cutter.Next(buffer)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if bytes.Equal(chunk.Data, zeros[:len(chunk.Data)]) {
			continue
		}
		where, err := w.place(chunk.Data)
		if err != nil {
			return err
		}
		f.add(piece{At: start + int64(chunk.Start), Length: int64(chunk.Length), Pack: w.number[where.pack], Offset: where.offset})
		w.written.Size += api.Bytes(chunk.Length)
	}
	return ctx.Err()
}

// place finds a chunk in some pack, or else adds it to one.
func (w *writer) place(chunk []byte) (where place, err error) {
	sum := sha256.Sum256(chunk)
	key := [16]byte(sum[:])
	where, found := w.written.Index[key]
	if found {
		return where, nil
	}
	where, found = w.previous[key]
	if !found {
		where, err = w.addToPack(chunk)
	}
	if _, listed := w.number[where.pack]; !listed {
		w.number[where.pack], w.packs = len(w.packs), append(w.packs, where.pack)
	}
	w.written.Index[key] = where
	w.used[where.pack] += int64(len(chunk))
	return where, err
}

func (w *writer) addToPack(chunk []byte) (place, error) {
	if w.filling == nil {
		w.filling = new(pack)
		if err := w.beginBlob(); err != nil {
			return place{pack: w.filling}, err
		}
	}
	where := place{w.filling, w.filling.size}
	w.filling.size += int64(len(chunk))
	if _, err := w.compressor.Write(chunk); err != nil || w.filling.size < int64(packSize) {
		return where, err
	}
	return where, w.storePack()
}

func (w *writer) storePack() (err error) {
	if w.filling == nil {
		return nil
	}
	w.filling.blob, err = w.storeSpool()
	w.filling = nil
	return err
}

func (w *writer) storeManifest(m manifest) (err error) {
	if err := w.beginBlob(); err != nil {
		return err
	}
	if err := json.NewEncoder(w.compressor).Encode(m); err != nil {
		return err
	}
	w.written.Manifest, err = w.storeSpool()
	return err
}

func (w *writer) beginBlob() error {
	to, err := w.key.encrypting(w.spool)
	w.compressor.Reset(to)
	return err
}

func (w *writer) storeSpool() (api.Blob, error) {
	closing := w.compressor.Close()
	size, err := w.spool.Seek(0, io.SeekCurrent)
	if err := cmp.Or(closing, err); err != nil {
		return api.Blob{}, err
	}
	blob, err := w.store(io.NewSectionReader(w.spool, 0, size))
	w.written.Sent += blob.Size
	return blob, cmp.Or(err, empty(w.spool))
}

// forgetSparsePacks has the next checkpoint send again what is left of a pack that is mostly out of
// date. So a checkpoint's packs never come to much more than twice its size.
func (w *writer) forgetSparsePacks() {
	maps.DeleteFunc(w.written.Index, func(_ [16]byte, where place) bool { return w.used[where.pack] < where.pack.size/2 })
}
