package guest

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestMemoryInUseLeavesOutWhatTheKernelCouldFree(t *testing.T) {
	for meminfo, want := range map[string]int64{
		"MemTotal:    2000 kB\nMemFree:   100 kB\nMemAvailable:   1500 kB\nBuff": 500 << 10,
		"MemTotal:    2000 kB\nMemFree:   100 kB\n":                              0,
		"": 0,
	} {
		if got := memoryInUse([]byte(meminfo)); got != want {
			t.Errorf("%q: %d, want %d", meminfo, got, want)
		}
	}
}

func TestADisksPeakAndItsFillingAreRemembered(t *testing.T) {
	const block = 4096
	for name, c := range map[string]struct {
		blocks, inodes uint64 // free at the worst moment, of 1000 blocks
		peak           int64
		filled         bool
	}{
		"half used":      {500, 9, 500, false},
		"inputs removed": {1200, 9, 0, false},
		"nearly full":    {5, 9, 995, true},
		"out of inodes":  {900, 0, 100, true},
	} {
		m := meter{room: 1000 * block}
		m.noteDisk(unix.Statfs_t{Bsize: block, Bavail: c.blocks, Ffree: c.inodes})
		m.noteDisk(unix.Statfs_t{Bsize: block, Bavail: 1000, Ffree: 9})
		if m.peaks.Disk != c.peak*block || m.filled != c.filled {
			t.Errorf("%s: the peak is %d blocks, and filled is %t", name, m.peaks.Disk/block, m.filled)
		}
	}
}
