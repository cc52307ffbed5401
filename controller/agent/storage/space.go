package storage

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/pacer-vm/pacer/api"
)

// Space is what a guest's files take of the disk.
type Space struct {
	Written api.Bytes // on the disks that it writes to
	Used    api.Bytes // all of them, but for the images that it shares with the cache
}

// Measure adds up the files in a guest's directory. They are sparse, and may go while it looks.
func Measure(dir string) (s Space) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		size := taken(entry)
		s.Used += size
		if name := entry.Name(); name == ScratchFile || name == OutboxFile || name == overlayFile {
			s.Written += size
		}
	}
	return s
}

// taken is the room that a file takes, unless it has another name.
func taken(entry fs.DirEntry) api.Bytes {
	const blockSize = 512
	if info, err := entry.Info(); err == nil {
		if stat := info.Sys().(*syscall.Stat_t); stat.Nlink == 1 {
			return api.Bytes(stat.Blocks) * blockSize
		}
	}
	return 0
}

// FreeSpace is what users other than root, such as QEMU, may still write on a directory's file system.
func FreeSpace(dir string) (api.Bytes, error) {
	var stat syscall.Statfs_t
	err := syscall.Statfs(dir, &stat)
	return api.Bytes(stat.Bavail) * api.Bytes(stat.Bsize), err
}

// OwnSpace is what an agent could use: the free space where its directories are, and what they hold already.
func OwnSpace(imageDir, guestsDir string) (api.Bytes, error) {
	total, err := FreeSpace(guestsDir)
	images, _ := os.ReadDir(imageDir) // there may be none yet
	for _, image := range images {
		if info, err := image.Info(); err == nil {
			total += api.Bytes(info.Size())
		}
	}
	guests, _ := os.ReadDir(guestsDir)
	for _, guest := range guests {
		total += Measure(filepath.Join(guestsDir, guest.Name())).Used
	}
	return total, err
}
