package storage

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller/agent/packs"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/diskformat"
)

// MaxSeed is far more than a seed disk has: pacer-guest, and a few lines for cloud-init.
const MaxSeed = 64 * api.MiB

// CheckpointFiles are those that a guest is resumed from. Its image is in the store already, and its outbox
// is empty for as long as its program runs. It has its seed mounted, and another host's might differ.
func CheckpointFiles(a agentapi.Assignment) []string {
	if a.OwnKernel() {
		return []string{hypervisor.MemoryFile, ScratchFile, overlayFile, SeedFile}
	}
	return []string{hypervisor.MemoryFile, ScratchFile}
}

// OutboxUsed reports whether the guest whose disks are in dir has begun to pack its outputs.
func OutboxUsed(dir string) (bool, error) {
	outbox, err := os.Open(filepath.Join(dir, OutboxFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer outbox.Close()
	_, err = outbox.Seek(0, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return false, nil
	}
	return err == nil, err
}

// ReadCheckpoint writes the files of an attempt's checkpoint over the disks that MakeDisks has made.
func ReadCheckpoint(dir string, a agentapi.Assignment, key packs.Key, fetch packs.Fetch) error {
	scratch, err := os.Stat(filepath.Join(dir, ScratchFile))
	if err != nil {
		return err
	}
	// Memory is saved a few times over if the guest keeps changing it.
	limits := map[string]api.Bytes{hypervisor.MemoryFile: 8*a.Spec.Memory + 4*api.GiB, ScratchFile: api.Bytes(scratch.Size())}
	if a.OwnKernel() {
		limits[SeedFile], limits[overlayFile] = MaxSeed, 2*(api.MaxDiskBytes+a.Spec.ScratchSize())
	}
	if err := packs.Read(dir, a.Origin.Manifest, limits, key, fetch); err != nil || !a.OwnKernel() {
		return err
	}
	file, overlay, err := OpenWhole(filepath.Join(dir, overlayFile))
	if err != nil {
		return err
	}
	defer file.Close()
	return diskformat.CheckOverlay(overlay)
}
