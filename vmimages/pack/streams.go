package pack

import (
	"archive/tar"
	"bytes"
	"compress/bzip2"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/pacer-vm/pacer/api"
)

const (
	tarBlock   = 512
	bufferSize = 256 << 10
)

// compression is a way to compress a stream. Each verifies its own checksum, but
// only when it is read to the end.
type compression struct {
	program, magic string
	open           func(io.Reader) (io.ReadCloser, error)
}

var compressions = []compression{
	{"gzip", "\x1f\x8b\x08", func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) }},
	{"zstd", "\x28\xb5\x2f\xfd", openZstd},
	{"zstd", "\x50\x2a\x4d\x18", openZstd}, // pzstd starts with a skippable frame
	{"bzip2", "BZh", func(r io.Reader) (io.ReadCloser, error) { return io.NopCloser(bzip2.NewReader(r)), nil }},
	{"xz", "\xfd7zXZ\x00", func(r io.Reader) (io.ReadCloser, error) {
		decoder, err := xz.NewReader(r)
		return io.NopCloser(decoder), err
	}},
}

func openZstd(r io.Reader) (io.ReadCloser, error) {
	decoder, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(uint64(maxZstdWindow)))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}

// compressionOf returns nil for a stream that is not compressed.
func compressionOf(head []byte) *compression {
	for _, c := range compressions {
		if bytes.HasPrefix(head, []byte(c.magic)) && !isTar(head) {
			return &c
		}
	}
	return nil
}

func isTar(head []byte) bool {
	return len(head) >= tarBlock && bytes.HasPrefix(head[257:], []byte("ustar"))
}

// readHead returns enough of a stream to tell its format by.
func readHead(r io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(r, 64<<10)) }

// entryFunc is called with an entry of a tar, its index and its data.
type entryFunc func(h *tar.Header, place int, data io.Reader) error

func eachEntry(ctx context.Context, r io.Reader, visit entryFunc) error {
	entries := tar.NewReader(r)
	for place := 0; ctx.Err() == nil; place++ {
		h, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil && !errors.Is(err, tar.ErrInsecurePath): // names never reach the host
			return err
		}
		if err := visit(h, place, entries); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// classifyReadError reports an error from reading as a damaged image, unless it has another cause.
func classifyReadError(what string, err error) error {
	var refused refusal
	var system *fs.PathError
	switch {
	case err == nil, errors.As(err, &refused), errors.As(err, &system):
		return err
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("%s needs a zstd window of over %s; compress it again without --long", what, maxZstdWindow)
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.EOF):
		return fmt.Errorf("%s is truncated; save or download it again", what)
	}
	return fmt.Errorf("%s is corrupt (%w); save or download it again", what, err)
}

// cancellable stops reading when its context ends.
type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Reader.Read(p)
}

// meter reports what is written to it as progress.
type meter struct {
	done   api.Bytes
	report func(done api.Bytes)
}

func (p packer) meter(doing string, total api.Bytes) *meter {
	p.progress(doing, 0, total)
	return &meter{report: func(done api.Bytes) { p.progress(doing, done, total) }}
}

func (m *meter) add(n api.Bytes) {
	m.done += n
	m.report(m.done)
}

func (m *meter) Write(p []byte) (int, error) {
	m.add(api.Bytes(len(p)))
	return len(p), nil
}
