package blobs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// spool is a directory where content waits until its digest is known.
type spool string

func (s spool) create() (*os.File, error) { return os.CreateTemp(string(s), "") }

// prepare makes the directory, and checks that it can be written. It writes no
// data: a server must start on a full disk, to be able to free some of it.
func (s spool) prepare() error {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	file, err := s.create()
	if err == nil {
		discard(file)
	}
	if errors.Is(err, syscall.ENOSPC) {
		return nil
	}
	return err
}

// sweep drops what crashes have left.
func (s spool) sweep() error {
	names, err := filesBefore(string(s), time.Now().Add(-abandonedAfter))
	for _, name := range names {
		err = errors.Join(err, unlessAbsent(os.Remove(filepath.Join(string(s), name))))
	}
	return err
}

func discard(file *os.File) {
	file.Close()
	os.Remove(file.Name())
}

// filesBefore names the files in dir that were last written before t.
func filesBefore(dir string, t time.Time) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && !info.IsDir() && info.ModTime().Before(t) {
			names = append(names, entry.Name())
		}
	}
	return names, unlessAbsent(err)
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// sparing returns a writer that leaves some of a file's disk free, since the Raft log
// may be on it too. The servers' own few bytes are let through.
func sparing(file *os.File, tenant string) io.Writer {
	if tenant == System {
		return file
	}
	return sparingWriter{file}
}

type sparingWriter struct{ file *os.File }

func (w sparingWriter) Write(data []byte) (int, error) {
	var disk syscall.Statfs_t
	if err := syscall.Fstatfs(int(w.file.Fd()), &disk); err != nil {
		return 0, err
	}
	if disk.Bavail < min(disk.Blocks/20, 1<<30/uint64(max(disk.Bsize, 1))) {
		return 0, syscall.ENOSPC
	}
	return w.file.Write(data)
}
