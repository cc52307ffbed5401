package pack

import (
	"bufio"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/pacer-vm/pacer/api"
)

// container is an image whose layers are on this machine.
type container struct {
	config api.ImageConfig
	layers []layer // from the bottom
	bare   bool    // it is a root file system, with no config to name its platform
}

func (c container) size() (total api.Bytes) {
	for _, l := range c.layers {
		total += l.size
	}
	return total
}

// stored is like size, but counts a repeated layer once.
func (c container) stored() (total api.Bytes) {
	seen := map[v1.Hash]bool{}
	for _, l := range c.layers {
		if !seen[l.diffID] {
			total += l.size
		}
		seen[l.diffID] = true
	}
	return total
}

// layer is a tar of changes, which may be compressed.
type layer struct {
	name   string // for errors
	size   api.Bytes
	open   func() (io.ReadCloser, error)
	digest v1.Hash // as it is stored, if that is known
	diffID v1.Hash // decompressed, likewise
}

// read visits each entry, and then verifies the layer.
func (l layer) read(ctx context.Context, progress *meter, unpacked *budget, visit entryFunc) error {
	blob, err := l.open()
	if err != nil {
		return err
	}
	defer blob.Close()
	if l.digest == l.diffID {
		l.digest = v1.Hash{} // no need to hash the same bytes twice
	}
	stored := bufio.NewReaderSize(verified(cancellable{ctx, io.TeeReader(blob, progress)}, l.digest), bufferSize)
	return classifyReadError(l.name, l.readStored(ctx, stored, unpacked, visit))
}

func (l layer) readStored(ctx context.Context, stored *bufio.Reader, unpacked *budget, visit entryFunc) error {
	head, err := stored.Peek(tarBlock)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	plain := io.NopCloser(stored)
	if c := compressionOf(head); c != nil {
		plain, err = c.open(stored)
		if err != nil {
			return err
		}
	}
	defer plain.Close()
	stream := verified(cancellable{ctx, io.TeeReader(plain, unpacked)}, l.diffID)
	if err := eachEntry(ctx, stream, visit); err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, io.MultiReader(stream, stored))
	return err
}

// verifier fails in place of ending, if what it read has the wrong digest.
type verifier struct {
	r    io.Reader
	sum  hash.Hash
	want v1.Hash
}

// verified checks r against a digest, unless that is zero.
func verified(r io.Reader, want v1.Hash) io.Reader {
	sum, err := v1.Hasher(want.Algorithm) // a parsed digest always has one
	if err != nil {
		return r
	}
	return verifier{io.TeeReader(r, sum), sum, want}
}

func (v verifier) Read(p []byte) (int, error) {
	n, err := v.r.Read(p)
	if errors.Is(err, io.EOF) {
		if got := hex.EncodeToString(v.sum.Sum(nil)); got != v.want.Hex {
			return n, fmt.Errorf("its digest is %s:%s and should be %s", v.want.Algorithm, got, v.want)
		}
	}
	return n, err
}
