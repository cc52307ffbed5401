package pack

import (
	"archive/tar"
	"path"
	"strings"
)

// step is a file on the way from the root.
type step struct {
	*inode
	length int // of its path
}

// walk follows a path and its symbolic links, which cannot leave the root. To
// write, it makes the directories that are missing. Otherwise it returns no
// inode if one is, and may end at a file.
func (t *tree) walk(name string, write bool) (step, error) {
	trail, hops := []step{{inode: t.root}}, 0
	for rest := name; rest != ""; {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		here := trail[len(trail)-1]
		next := here.children[part]
		switch {
		case part == "" || part == ".":
			continue
		case part == "..":
			trail = trail[:max(len(trail)-1, 1)]
			continue
		case next.inode != nil && next.kind == tar.TypeSymlink:
			hops++
			if hops > maxLinkHops {
				return step{}, refuse("%.100q leads through over %d symbolic links, or a loop of them", name, maxLinkHops)
			}
			if path.IsAbs(next.link) {
				trail = trail[:1]
			}
			rest = next.link + "/" + rest
			continue
		case write:
			if err := t.enter(here, part); err != nil {
				return step{}, err
			}
		case next.inode == nil:
			return step{}, nil
		}
		trail = append(trail, step{here.children[part].inode, here.length + 1 + len(part)})
	}
	return trail[len(trail)-1], nil
}

// enter makes a name a directory that the current layer has written in.
func (t *tree) enter(parent step, name string) error {
	c := parent.children[name]
	switch {
	case c.inode != nil && c.kind == tar.TypeDir:
		if c.layer != t.layer {
			parent.children[strings.Clone(name)] = child{c.inode, t.layer}
		}
		return nil
	case c.layer == t.layer:
		return refuse("one layer has %.100q both as a file and as a directory", name)
	}
	if err := t.declared.remember(1, 0); err != nil {
		return err
	}
	return t.put(parent, name, newDirectory())
}

// lookUp returns the file with a name, or nil. It may be a symbolic link.
func (t *tree) lookUp(name string) (*inode, error) {
	dir, base := path.Split(name)
	parent, err := t.walk(dir, false)
	if parent.inode == nil {
		return nil, err
	}
	return parent.children[base].inode, nil
}
