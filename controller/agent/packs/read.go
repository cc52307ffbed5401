package packs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"github.com/pacer-vm/pacer/api"
)

// Read writes a checkpoint's files in a directory. Another host may have made it, so it must have just
// the files that are named in limits, and none larger than that says.
func Read(dir string, blob api.Blob, limits map[string]api.Bytes, key Key, fetch Fetch) error {
	r := reader{key: key, fetch: fetch}
	defer r.close()
	if err := r.open(dir); err != nil {
		return err
	}
	var m manifest
	if err := r.unpack(blob, maxManifest); err != nil {
		return fmt.Errorf("reading its manifest: %w", err)
	}
	if err := json.NewDecoder(io.NewSectionReader(r.plain, 0, int64(maxManifest))).Decode(&m); err != nil {
		return fmt.Errorf("reading its manifest: %w", err)
	}
	if err := m.check(limits); err != nil {
		return err
	}
	byPack, err := r.createFiles(dir, m)
	if err != nil {
		return err
	}
	for i, pack := range m.Packs {
		if err := r.copyPieces(pack, byPack[i]); err != nil {
			return fmt.Errorf("reading pack %d of %d: %w", i+1, len(m.Packs), err)
		}
	}
	return nil
}

func (m manifest) check(limits map[string]api.Bytes) error {
	if m.Version != manifestVersion {
		return fmt.Errorf("its format is version %d, and this program reads %d", m.Version, manifestVersion)
	}
	seen := map[string]bool{}
	for _, f := range m.Files {
		if limit, wanted := limits[f.Name]; !wanted || seen[f.Name] || f.Size < 0 || api.Bytes(f.Size) > limit {
			return fmt.Errorf("its guest can have no file %.40q of %d bytes", f.Name, f.Size)
		}
		seen[f.Name] = true
		var end int64
		for _, p := range f.Pieces {
			if p.Pack < 0 || p.Pack >= len(m.Packs) || p.Offset < 0 || p.At < end || p.Length <= 0 || p.Length > f.Size-p.At {
				return fmt.Errorf("a piece of its file %s is out of place", f.Name)
			}
			end = p.At + p.Length
		}
	}
	if len(seen) < len(limits) {
		return fmt.Errorf("it has %d of its guest's %d files", len(seen), len(limits))
	}
	return nil
}

// reader is one call of Read.
type reader struct {
	key           Key
	fetch         Fetch
	packed, plain *os.File // the latest blob
	files         []*os.File
}

func (r *reader) open(dir string) (err error) {
	r.packed, err = tempFile(dir)
	if err == nil {
		r.plain, err = tempFile(dir)
	}
	return err
}

func (r *reader) close() {
	for _, f := range append(r.files, r.packed, r.plain) {
		f.Close() // safe on nil
	}
}

// unpack leaves the start of a blob's content in r.plain.
func (r *reader) unpack(blob api.Blob, limit api.Bytes) error {
	if err := cmp.Or(empty(r.packed), empty(r.plain)); err != nil {
		return err
	}
	if err := r.fetch(blob, r.packed); err != nil {
		return err
	}
	compressed, err := r.key.decrypting(io.NewSectionReader(r.packed, 0, int64(blob.Size)))
	if err != nil {
		return err
	}
	content, err := zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(16<<20))
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(r.plain, io.LimitReader(content, int64(limit)))
	return err
}

// placedPiece is a piece, and the file that it belongs in.
type placedPiece struct {
	piece
	to *os.File
}

// createFiles makes them all holes, and returns their pieces by pack.
func (r *reader) createFiles(dir string, m manifest) ([][]placedPiece, error) {
	byPack := make([][]placedPiece, len(m.Packs))
	for _, f := range m.Files {
		created, err := os.OpenFile(filepath.Join(dir, f.Name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return nil, err
		}
		r.files = append(r.files, created)
		if err := created.Truncate(f.Size); err != nil {
			return nil, err
		}
		for _, p := range f.Pieces {
			byPack[p.Pack] = append(byPack[p.Pack], placedPiece{p, created})
		}
	}
	return byPack, nil
}

func (r *reader) copyPieces(pack api.Blob, pieces []placedPiece) error {
	if err := r.unpack(pack, packSize+largestChunk); err != nil {
		return err
	}
	buffer := make([]byte, largestChunk)
	for _, p := range pieces {
		n, err := io.CopyBuffer(io.NewOffsetWriter(p.to, p.At), io.NewSectionReader(r.plain, p.Offset, p.Length), buffer)
		if err != nil || n < p.Length {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
	}
	return nil
}
