package guest

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// followInput reports how far into input any process has read.
func followInput(input fs.FileInfo, report func(float64)) {
	f := offsetFinder{input: input}
	for range time.Tick(shortestBeat) {
		if offset, open := f.offset(); open && input.Size() > 0 {
			report(min(1, float64(offset)/float64(input.Size())))
		}
	}
}

// offsetFinder remembers the descriptor it found, because searching all of
// /proc costs far more than a heartbeat.
type offsetFinder struct {
	input      fs.FileInfo
	descriptor string // /proc/PID/fd/N
}

func (f *offsetFinder) offset() (offset int64, open bool) {
	// A descriptor still at the start may be a second one, that nobody reads.
	if offset, open = f.offsetOf(f.descriptor); offset > 0 {
		return offset, open
	}
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*") // the pattern is valid
	for _, d := range descriptors {
		if at, ok := f.offsetOf(d); ok && at >= offset {
			f.descriptor, offset, open = d, at, true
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
