package transfer

import (
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// removeEscapingLinks returns the files in dir that remain. A guest's link to something
// on this machine beside its outputs would show that as an output, and would have it
// uploaded when they are next an input.
func (m Mover) removeEscapingLinks(dir string, outputs []string, files []api.File) (kept []api.File) {
	var escaping []string
	inside := realPaths(dir, outputs)
	for _, file := range files {
		if link := filepath.Join(dir, file.Name); file.Link && escapes(link, inside) {
			escaping = append(escaping, file.Name)
		} else {
			kept = append(kept, file)
		}
	}
	for _, name := range escaping {
		target, err := removeLink(dir, name)
		if err != nil {
			m.Console.Say("output %s is a link that leads outside the job's outputs; remove it: %v", name, err)
		} else {
			m.Console.Say("output %s is left out: it is a link to %s, which here leads outside the job's outputs", name, target)
		}
	}
	return kept
}

// realPaths resolves the links above each name, but not the name itself.
func realPaths(dir string, names []string) (paths []string) {
	for _, name := range names {
		if parent, err := realPath(filepath.Join(dir, path.Dir(name))); err == nil {
			paths = append(paths, filepath.Join(parent, path.Base(name)))
		}
	}
	return paths
}

func realPath(name string) (string, error) {
	absolute, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

func escapes(link string, inside []string) bool {
	if _, err := os.Stat(link); protocol.IsDangling(err) {
		return false
	}
	destination, err := realPath(link)
	return err != nil || !slices.ContainsFunc(inside, func(dir string) bool { return isWithin(destination, dir) })
}

func removeLink(dir, name string) (target string, err error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return "", err
	}
	defer root.Close()
	target, err = root.Readlink(name)
	if err != nil {
		return "", err
	}
	return target, root.Remove(name)
}
