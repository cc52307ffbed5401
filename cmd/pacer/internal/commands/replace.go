package commands

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/api"
)

// ownPrefix begins the names that the program makes for itself among a user's files.
const ownPrefix = ".pacer-"

// result is one of a job's declared outputs: a file or a directory that is replaced whole.
type result struct {
	name     string
	files    []api.File
	staging  string // where it is until all results are fetched
	previous string // where what it has replaced now is, if there was anything
	mounted  bool   // its place is a mount point, so only the content can be replaced
}

// chooseStaging picks a name on the file system of r's place, since a rename cannot cross to another.
func (r *result) chooseStaging(root *os.Root) {
	isDirectory := r.files[0].Directory || r.files[0].Name != r.name
	r.mounted = isDirectory && isMountPoint(filepath.Join(root.Name(), r.name))
	dir := path.Dir(r.name)
	if r.mounted {
		dir = r.name
	}
	r.staging = path.Join(dir, ownPrefix+rand.Text())
}

func isMountPoint(name string) bool {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, 0, &stat)
	return err == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// staged is where one of r's files is written.
func (r *result) staged(file api.File) string {
	return r.staging + strings.TrimPrefix(file.Name, r.name)
}

type move struct{ from, to string }

// moves returns the renames that take what is in r's place aside, and put r there.
func (r *result) moves(root *os.Root, id api.JobID) ([]move, error) {
	if r.mounted {
		return r.contentMoves(root, id)
	}
	var moves []move
	if _, err := root.Lstat(r.name); err == nil {
		r.previous = unusedName(root, r.name, ".before-"+string(id))
		moves = append(moves, move{r.name, r.previous})
	}
	return append(moves, move{r.staging, r.name}), nil
}

func (r *result) contentMoves(root *os.Root, id api.JobID) ([]move, error) {
	old, oldErr := namesIn(root, r.name)
	fresh, freshErr := namesIn(root, r.staging)
	if err := cmp.Or(oldErr, freshErr); err != nil {
		return nil, err
	}
	r.previous = unusedName(root, path.Join(r.name, ownPrefix), "before-"+string(id))
	var moves []move
	for _, name := range old {
		if !strings.HasPrefix(name, ownPrefix) && name != "lost+found" {
			moves = append(moves, move{path.Join(r.name, name), path.Join(r.previous, name)})
		}
	}
	for _, name := range fresh {
		moves = append(moves, move{path.Join(r.staging, name), path.Join(r.name, name)})
	}
	return moves, root.Mkdir(r.previous, 0o777)
}

func namesIn(root *os.Root, name string) ([]string, error) {
	dir, err := root.Open(name)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

// putInPlace gives every result its name, or none.
func putInPlace(root *os.Root, results []*result, id api.JobID) error {
	var moves []move
	for _, r := range results {
		more, err := r.moves(root, id)
		if err != nil {
			return fmt.Errorf("replacing %s: %w", r.name, err)
		}
		moves = append(moves, more...)
	}
	for i, m := range moves {
		err := root.Rename(m.from, m.to)
		if err == nil {
			continue
		}
		for _, done := range slices.Backward(moves[:i]) {
			err = errors.Join(err, root.Rename(done.to, done.from))
		}
		return fmt.Errorf("putting the outputs in place: %w", err)
	}
	for _, r := range results {
		r.inheritMode(root)
	}
	return nil
}

// unusedName adds a suffix to name, and a number if that is taken.
func unusedName(root *os.Root, name, suffix string) string {
	const longestStem = api.MaxNameBytes - 64 // which leaves room for the rest
	dir, base := path.Split(name)
	if len(base) > longestStem { // a checksum keeps it apart from others that begin alike
		base = fmt.Sprintf("%s-%08x", base[:longestStem], crc32.ChecksumIEEE([]byte(base)))
	}
	first := dir + base + suffix
	for n, candidate := 2, first; ; n++ {
		if _, err := root.Lstat(candidate); err != nil {
			return candidate
		}
		candidate = fmt.Sprint(first, "-", n)
	}
}

// inheritMode keeps a directory as private, or as shared, as the one that it replaces.
func (r *result) inheritMode(root *os.Root) {
	if r.previous == "" || r.mounted {
		return
	}
	old, oldErr := root.Lstat(r.previous)
	now, nowErr := root.Lstat(r.name)
	if oldErr == nil && nowErr == nil && old.IsDir() && now.IsDir() {
		_ = root.Chmod(r.name, old.Mode()) // some file systems have no modes
	}
}

// discardPrevious removes what r has replaced if r has a new version of everything
// in it, and reports whether it is gone.
func (r *result) discardPrevious(root *os.Root) bool {
	return supersedes(root, r.name, r.previous) && root.RemoveAll(r.previous) == nil
}

// supersedes reports whether fresh has something of the same name and kind for everything in old.
func supersedes(root *os.Root, fresh, old string) bool {
	freshInfo, freshErr := root.Lstat(fresh)
	oldInfo, oldErr := root.Lstat(old)
	if freshErr != nil || oldErr != nil || freshInfo.Mode().Type() != oldInfo.Mode().Type() {
		return false
	}
	if !oldInfo.IsDir() {
		return true
	}
	names, err := namesIn(root, old)
	return err == nil && !slices.ContainsFunc(names, func(name string) bool { return !supersedes(root, fresh+"/"+name, old+"/"+name) })
}
