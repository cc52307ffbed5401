package guest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// followInput reports how far into an input any process has read.
func followInput(f *offsetFinder, heartbeat *heartbeat) {
	for {
		time.Sleep(heartbeat.spacing())
		began := time.Now()
		offset, open := f.offset()
		if size := f.input.Size(); open && size > 0 {
			heartbeat.setProgress(min(1, float64(offset)/float64(size)))
		}
		if offset == 0 { // a search in vain, as for the whole of a program that has closed its input
			time.Sleep(min(20*time.Since(began), 5*time.Second))
		}
	}
}

// offsetFinder remembers the descriptor it found, because a search costs far
// more than a heartbeat.
type offsetFinder struct {
	input      fs.FileInfo
	descriptor string   // /proc/PID/fd/N
	others     []string // processes that were there before the program: init and the kernel's
}

// newOffsetFinder must be called before the program starts.
func newOffsetFinder(input fs.FileInfo) *offsetFinder {
	return &offsetFinder{input: input, others: processes()}
}

// processes returns their directories, sorted.
func processes() []string {
	dirs, _ := filepath.Glob("/proc/[0-9]*") // the pattern is valid
	return dirs
}

func (f *offsetFinder) offset() (offset int64, open bool) {
	// A descriptor still at the start may be a second one, that nobody reads.
	offset, open = f.offsetOf(f.descriptor)
	if offset > 0 {
		return offset, open
	}
	for _, process := range processes() {
		if _, other := slices.BinarySearch(f.others, process); other {
			continue
		}
		descriptors, _ := filepath.Glob(process + "/fd/*") // so is this one
		for _, d := range descriptors {
			if at, ok := f.offsetOf(d); ok && at >= offset {
				f.descriptor, offset, open = d, at, true
			}
		}
	}
	return offset, open
}

func (f *offsetFinder) offsetOf(descriptor string) (offset int64, ok bool) {
	if file, err := os.Stat(descriptor); err != nil || !os.SameFile(file, f.input) {
		return 0, false
	}
	dir, n := filepath.Split(descriptor)
	info, err := os.ReadFile(filepath.Join(dir, "../fdinfo", n))
	if err == nil {
		_, err = fmt.Sscanf(string(info), "pos: %d", &offset)
	}
	return offset, err == nil
}
