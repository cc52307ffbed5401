package pack

import (
	"archive/tar"
	"io"
	"path"
	"strings"

	"github.com/pacer-vm/pacer/api"
)

// Names by which a layer deletes from those below it.
const (
	whiteout = ".wh."
	opaque   = ".wh..wh..opq"
)

// tree is the root file system that the layers so far make, without its data.
// Layers are applied from the bottom, as a runtime would: from the top, one
// cannot know where a lower symbolic link sends a name.
type tree struct {
	root     *inode
	layer    int32 // the one being applied
	declared *budget
}

func newTree(stored api.Bytes) *tree { return &tree{root: newDirectory(), declared: newBudget(stored)} }

// add applies an entry of the current layer.
func (t *tree) add(h *tar.Header, place int, data io.Reader) error {
	if err := t.declared.admit(h); err != nil {
		return err
	}
	const volumeLabel = 'V'
	if h.Typeflag == tar.TypeXGlobalHeader || h.Typeflag == volumeLabel {
		return nil
	}
	dir, base := path.Split(clean(h.Name))
	if strings.HasPrefix(base, whiteout) {
		return t.remove(dir, base)
	}
	n, err := t.inodeOf(h, place, data)
	if err != nil {
		return err
	}
	if base == "" {
		if n.kind != tar.TypeDir {
			return refuse("the entry %.100q makes the root something other than a directory", h.Name)
		}
		n.children, n.swept, t.root = t.root.children, t.root.swept, n
		return nil
	}
	parent, err := t.walk(dir, true)
	if err != nil {
		return err
	}
	return t.put(parent, base, n)
}

func (t *tree) inodeOf(h *tar.Header, place int, data io.Reader) (*inode, error) {
	if h.Typeflag == tar.TypeLink {
		target, err := t.lookUp(clean(h.Linkname))
		if err == nil && (target == nil || target.kind == tar.TypeDir) {
			err = refuse("%.100q is a hard link to %.100q, which is not a file in the image", h.Name, h.Linkname)
		}
		return target, err
	}
	n, err := newInode(h, origin{t.layer, int32(place)})
	if err != nil {
		return nil, err
	}
	if n.mode&0o111 != 0 && n.size >= elfHeadSize {
		n.platform, err = readPlatform(data)
		if err != nil {
			return nil, err
		}
	}
	return n, t.declared.remember(0, n.metadata())
}

// put gives n a name. A directory keeps what the one that it replaces held.
func (t *tree) put(parent step, name string, n *inode) error {
	length := parent.length + 1 + len(name)
	if len(name) > maxName || length > maxPath {
		return refuse("%.60q is a name of %d bytes in a path of %d; the limits are %d and %d", name, len(name), length, maxName, maxPath)
	}
	old := parent.children[name]
	if n.kind == tar.TypeDir && old.inode != nil && old.kind == tar.TypeDir {
		n.children, n.swept = old.children, old.swept
	}
	parent.children[strings.Clone(name)] = child{n, t.layer}
	return t.declared.remember(0, length)
}

// remove applies a whiteout. It hides only what lower layers hold, wherever it
// comes in its own.
func (t *tree) remove(dir, marker string) error {
	parent, err := t.walk(dir, false)
	switch {
	case err != nil || parent.inode == nil:
		return err
	case marker == opaque:
		t.sweepAll(parent.inode)
	default:
		t.sweep(parent.inode, strings.TrimPrefix(marker, whiteout))
	}
	return nil
}

func (t *tree) sweep(dir *inode, name string) {
	if c := dir.children[name]; c.layer != t.layer {
		delete(dir.children, name)
	} else if c.kind == tar.TypeDir {
		t.sweepAll(c.inode)
	}
}

func (t *tree) sweepAll(dir *inode) {
	if dir.swept == t.layer { // or repeated markers would take quadratic time
		return
	}
	dir.swept = t.layer
	for name := range dir.children {
		t.sweep(dir, name)
	}
}
