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
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Content is a blob that is open.
type Content interface {
	io.ReadSeekCloser
	io.ReaderAt
}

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
func (d Dir) Open(digest api.Digest) (Content, error) {
	path, err := d.path(digest)
	if err != nil {
		return nil, err
	}
	return os.Open(path)
}

// Before returns the blobs that were last stored before a time.
func (d Dir) Before(t time.Time) (old []api.Digest, err error) {
	entries, err := os.ReadDir(d.stored)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.ModTime().Before(t) {
			old = append(old, api.Digest("sha256:"+entry.Name()))
		}
	}
	return old, err
}

// Remove deletes a blob, unless it has been stored again since a time.
func (d Dir) Remove(digest api.Digest, since time.Time) error {
	path, err := d.path(digest)
	if info, statErr := os.Stat(path); err != nil || statErr != nil || !info.ModTime().Before(since) {
		return err
	}
	return os.Remove(path)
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
