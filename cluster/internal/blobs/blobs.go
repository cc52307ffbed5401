// Package blobs keeps inputs, outputs and logs, outside the Raft log.
package blobs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pacer-vm/pacer/api"
)

// Dir is a content-addressed store in a local directory.
type Dir struct{ stored, arriving string }

// OpenDir opens a store, and drops any upload that a crash cut short.
func OpenDir(path string) (Dir, error) {
	d := Dir{filepath.Join(path, "sha256"), filepath.Join(path, "arriving")}
	return d, cmp.Or(os.MkdirAll(d.stored, 0o700), os.RemoveAll(d.arriving), os.Mkdir(d.arriving, 0o700))
}

func (d Dir) path(digest api.Digest) (string, error) {
	if !digest.Valid() {
		return "", fmt.Errorf("%q is not a digest: %w", digest, fs.ErrNotExist)
	}
	return filepath.Join(d.stored, strings.TrimPrefix(string(digest), "sha256:")), nil
}

// Put stores content. When it returns, the blob will survive a power cut.
func (d Dir) Put(content io.Reader) (api.Blob, error) {
	file, err := os.CreateTemp(d.arriving, "")
	if err != nil {
		return api.Blob{}, err
	}
	defer os.Remove(file.Name())
	defer file.Close()

	blob, err := api.CopyBlob(file, content)
	if err != nil {
		return api.Blob{}, err
	}
	path, err := d.path(blob.Digest)
	if err := cmp.Or(err, file.Sync()); err != nil {
		return api.Blob{}, err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return api.Blob{}, err
	}
	dir, err := os.Open(d.stored)
	if err != nil {
		return api.Blob{}, err
	}
	return blob, errors.Join(dir.Sync(), dir.Close())
}

// Open returns a blob's content, or an error with fs.ErrNotExist.
func (d Dir) Open(digest api.Digest) (io.ReadSeekCloser, error) {
	path, err := d.path(digest)
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

// Has reports whether a blob is stored, and of that size.
func (d Dir) Has(blob api.Blob) bool {
	path, err := d.path(blob.Digest)
	if err != nil {
		return false
	}
	info, err := os.Stat(path)
	return err == nil && api.Bytes(info.Size()) == blob.Size
}
