package pack

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/diskformat"
)

// archive is the folder in a tar, read in place.
type archive struct {
	file    *io.SectionReader
	members map[string]member
}

type member struct {
	offset, size int64
	link         string // docker save stores a repeated layer as a link
}

func (p packer) packArchive(ctx context.Context, file *io.SectionReader, c *compression) (Packed, error) {
	// Expansion is measured from the outermost size, or nested bombs would multiply.
	stored := api.Bytes(file.Size())
	if c != nil {
		plain, err := os.CreateTemp(p.workDir, "archive")
		if err != nil {
			return Packed{}, err
		}
		defer os.Remove(plain.Name())
		defer plain.Close()
		size, err := p.decompress(ctx, plain, file, c)
		if err != nil {
			return Packed{}, classifyReadError("the archive", err)
		}
		file = io.NewSectionReader(plain, 0, size)
	}
	a, err := indexArchive(ctx, file, newBudget(stored))
	if err != nil {
		return Packed{}, classifyReadError("the archive", err)
	}
	image, err := readFolder(a)
	if errors.Is(err, errNoLayout) {
		open := func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(file, 0, file.Size())), nil }
		image, err = container{bare: true, layers: []layer{{name: "the archive", size: api.Bytes(file.Size()), open: open}}}, nil
	}
	if err != nil {
		return Packed{}, err
	}
	return p.packLayers(ctx, image, stored)
}

// decompress copies a tar to w and returns its size. It reads the headers on the
// way, to refuse a bomb before it fills the disk.
func (p packer) decompress(ctx context.Context, w io.Writer, file *io.SectionReader, c *compression) (int64, error) {
	stored := api.Bytes(file.Size())
	plain, err := c.open(bufio.NewReaderSize(cancellable{ctx, io.TeeReader(file, p.meter("decompressing", stored))}, bufferSize))
	if err != nil {
		return 0, err
	}
	defer plain.Close()
	head, err := readHead(plain)
	if err != nil {
		return 0, err
	}
	if len(head) == 0 { // xz does not always notice
		return 0, io.ErrUnexpectedEOF
	}
	if !isTar(head) {
		if _, err := diskformat.Inspect(io.NewSectionReader(bytes.NewReader(head), 0, int64(len(head)))); errors.Is(err, diskformat.ErrNotADisk) {
			return 0, refusal{errUnknown}
		}
		return 0, refuse("it is a compressed VM disk; unpack it first with %s -d", c.program)
	}
	out, streamed, declared := bufio.NewWriterSize(w, bufferSize), newBudget(stored), newBudget(stored)
	stream := cancellable{ctx, io.TeeReader(io.MultiReader(bytes.NewReader(head), plain), io.MultiWriter(streamed, out))}
	if err := eachEntry(ctx, stream, func(h *tar.Header, _ int, _ io.Reader) error { return declared.admit(h) }); err != nil {
		return 0, err
	}
	if _, err := io.Copy(io.Discard, stream); err != nil {
		return 0, err
	}
	return int64(streamed.bytes), out.Flush()
}

// noEOFReader makes it an error to reach the end of a file. A whole tar marks its
// own end, but package tar also accepts one that is cut between two entries.
type noEOFReader struct{ io.ReadSeeker }

func (u noEOFReader) Read(p []byte) (int, error) {
	n, err := u.ReadSeeker.Read(p)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func indexArchive(ctx context.Context, file *io.SectionReader, declared *budget) (archive, error) {
	a, r := archive{file, map[string]member{}}, io.NewSectionReader(file, 0, file.Size())
	return a, eachEntry(ctx, noEOFReader{r}, func(h *tar.Header, _ int, _ io.Reader) error {
		if err := declared.admit(h); err != nil {
			return err
		}
		name := clean(h.Name)
		if strings.Count(name, "/") > 2 { // no layout goes deeper than blobs/sha256/x
			return nil
		}
		if err := declared.remember(0, len(h.Name)+len(h.Linkname)); err != nil {
			return err
		}
		offset, err := r.Seek(0, io.SeekCurrent)
		switch h.Typeflag {
		case tar.TypeReg:
			a.members[name] = member{offset: offset, size: h.Size}
		case tar.TypeLink:
			a.members[name] = member{link: clean(h.Linkname)}
		case tar.TypeSymlink:
			a.members[name] = member{link: clean(path.Join(path.Dir(name), h.Linkname))}
		}
		return err
	})
}

func (a archive) open(name string) (io.ReadCloser, api.Bytes, error) {
	m, found := a.members[clean(name)]
	for hops := 0; m.link != "" && hops < maxLinkHops; hops++ {
		m, found = a.members[m.link]
	}
	if !found || m.link != "" {
		return nil, 0, fmt.Errorf("the archive lacks %.100q: %w", name, fs.ErrNotExist)
	}
	return io.NopCloser(io.NewSectionReader(a.file, m.offset, m.size)), api.Bytes(m.size), nil
}

// clean returns a name relative to the root, which ".." cannot leave. The root's
// own is empty.
func clean(name string) string { return path.Clean("/" + name)[1:] }
