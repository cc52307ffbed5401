package guest

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// fillOutbox writes the outputs to the outbox disk, where the host can read
// them without trusting a file system. It returns the archive's length, and
// what went wrong with any output that is not in it.
func fillOutbox(outputs []string) (int64, error) {
	if len(outputs) == 0 {
		return 0, nil
	}
	path, err := findDisk(protocol.OutboxDisk)
	if err != nil {
		return 0, err
	}
	disk, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return 0, err
	}
	defer disk.Close()

	archive := bufio.NewWriterSize(disk, 1<<20)
	var torn error
	missing := eachOutput(outputs, func(name string, info fs.FileInfo) error {
		err := addFile(archive, name, info)
		if errors.Is(err, errTorn) {
			torn = err
		}
		return err
	})
	if err := cmp.Or(endArchive(archive), archive.Flush(), disk.Sync(), torn); errors.Is(err, unix.ENOSPC) {
		return 0, errors.New("the outputs are larger than the guest's disk")
	} else if err != nil {
		return 0, fmt.Errorf("packing the outputs: %w", err)
	}
	length, err := disk.Seek(0, io.SeekCurrent)
	return length, errors.Join(missing, err)
}

func addFile(archive io.Writer, name string, info fs.FileInfo) error {
	if info.IsDir() {
		return writeEntry(archive, tarDirectory, name, 0, 0, strings.NewReader(""))
	}
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	return writeEntry(archive, tarFile, name, info.Mode(), info.Size(), file)
}

func outputSize(outputs []string) (total int64) {
	_ = eachOutput(outputs, func(_ string, info fs.FileInfo) error { // most are not there yet
		total += info.Size()
		return nil
	})
	return total
}

// eachOutput visits every file and empty directory that is an output or lies
// below one. It goes on past a fault, so that one missing output does not lose
// the rest.
func eachOutput(outputs []string, visit func(name string, info fs.FileInfo) error) error {
	var first error
	for _, output := range outputs {
		_ = fs.WalkDir(os.DirFS("."), output, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && (!entry.IsDir() || isEmpty(name)) {
				err = visitFile(name, visit)
			}
			if errors.Is(err, fs.ErrNotExist) {
				err = fmt.Errorf("the program did not write its output %s", name)
			}
			first = cmp.Or(first, err)
			return nil
		})
	}
	return first
}

// isEmpty reports whether name is a directory with nothing in it.
func isEmpty(name string) bool {
	dir, err := os.OpenFile(name, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

func visitFile(name string, visit func(string, fs.FileInfo) error) error {
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() && !isEmpty(name) {
		return fmt.Errorf("output %s is not a regular file", name)
	}
	return visit(name, info)
}
