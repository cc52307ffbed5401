package pack

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
)

// flattener writes a tree as one tar, with each name once and after its parent.
type flattener struct {
	out     *tar.Writer
	pending map[origin]pending
	written map[*inode]string // the first name of each file that has no data
	buffer  []byte
}

// pending is a file that waits for its data.
type pending struct {
	*inode
	names []string
}

var errChanged = refusal{errors.New("it changed while it was being read; try again")}

func flatten(ctx context.Context, w io.Writer, root *inode, layers []layer, progress *meter, streamed *budget) error {
	f := flattener{tar.NewWriter(w), map[origin]pending{}, map[*inode]string{}, make([]byte, bufferSize)}
	if err := f.writeDirectory(wrapper, root); err != nil {
		return err
	}
	needed := map[int32]bool{}
	for from := range f.pending {
		needed[from.layer] = true
	}
	for i, l := range layers {
		number := int32(i + 1)
		if !needed[number] {
			progress.add(l.size)
			continue
		}
		err := l.read(ctx, progress, streamed, func(h *tar.Header, place int, data io.Reader) error {
			return f.writeData(origin{number, int32(place)}, h.Size, data)
		})
		if err != nil {
			return err
		}
	}
	if len(f.pending) > 0 {
		return errChanged
	}
	return f.out.Close()
}

// writeDirectory writes dir and all under it but regular files, which it notes.
func (f flattener) writeDirectory(prefix string, dir *inode) error {
	if err := f.out.WriteHeader(dir.header(prefix)); err != nil {
		return err
	}
	for _, base := range slices.Sorted(maps.Keys(dir.children)) {
		n, name := dir.children[base].inode, prefix+base
		var err error
		switch first, linked := f.written[n]; {
		case n.kind == tar.TypeReg:
			f.pending[n.origin] = pending{n, append(f.pending[n.origin].names, name)}
		case n.kind == tar.TypeDir:
			err = f.writeDirectory(name+"/", n)
		case linked:
			err = f.writeLink(name, first)
		default:
			f.written[n] = name
			err = f.out.WriteHeader(n.header(name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f flattener) writeData(from origin, size int64, data io.Reader) error {
	file, survives := f.pending[from]
	if !survives {
		return nil
	}
	delete(f.pending, from)
	if size != file.size {
		return errChanged
	}
	if err := f.out.WriteHeader(file.header(file.names[0])); err != nil {
		return err
	}
	if _, err := io.CopyBuffer(f.out, data, f.buffer); err != nil {
		return err
	}
	for _, name := range file.names[1:] {
		if err := f.writeLink(name, file.names[0]); err != nil {
			return err
		}
	}
	return nil
}

func (f flattener) writeLink(name, target string) error {
	return f.out.WriteHeader((&inode{kind: tar.TypeLink, link: target}).header(name))
}
