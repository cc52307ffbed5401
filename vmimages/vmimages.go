// Package vmimages makes what a guest boots from: the distribution's kernel, an
// initramfs with pacer-guest and busybox, and each guest's own disks.
//
// It knows nothing of libvirt, jobs or the cluster.
package vmimages

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
)

// Cmdline is the kernel's command line.
const Cmdline = "console=ttyS0 quiet" +
	" panic=-1" + // reboot at once, which ends the guest
	" no_timer_check" + // it fails on a throttled vCPU
	" cryptomgr.notests" + // they slow an emulated boot
	" mitigations=off" // the guest has one tenant, so it is the host's that matter

// CacheDir is where a machine keeps what all its agents share.
func CacheDir() string { return cmp.Or(os.Getenv("PACER_CACHE_DIR"), "/var/cache/pacer") }

// Boot is the files that every guest boots from.
type Boot struct {
	Release   string // the kernel's
	Guest     string // pacer-guest, for VM images
	Kernel    string
	Initramfs string // its base name follows from its content
}

// Build returns the boot files for this machine's pacer-guest, and makes them
// in the cache directory if they are not there. The first call on a machine
// downloads a kernel, and says so through notify.
func Build(ctx context.Context, cache string, notify func(string)) (Boot, error) {
	guest, err := FindGuest()
	if err != nil {
		return Boot{}, err
	}
	busybox, err := FindBusybox()
	if err != nil {
		return Boot{}, err
	}
	lock, err := lockCache(ctx, cache)
	if err != nil {
		return Boot{}, err
	}
	defer lock.Close()

	k, err := fetchKernel(ctx, cache, notify)
	if err != nil {
		return Boot{}, err
	}
	image, err := k.fastestImage(cache)
	if err != nil {
		return Boot{}, err
	}
	archive, err := initramfs(ctx, k, guest, busybox)
	if err != nil {
		return Boot{}, fmt.Errorf("building the initramfs: %w", err)
	}
	sum := sha256.Sum256(append([]byte(k.release), archive...))
	boot := Boot{k.release, guest, image, filepath.Join(cache, fmt.Sprintf("initramfs-%x.cpio", sum[:8]))}
	if err = os.Chtimes(boot.Initramfs, time.Time{}, time.Now()); errors.Is(err, fs.ErrNotExist) {
		err = errors.Join(renameio.WriteFile(boot.Initramfs, archive, 0o644), prune(cache))
	}
	return boot, err
}

// FetchKernel does the part of Build that needs a network.
func FetchKernel(ctx context.Context, cache string) error {
	lock, err := lockCache(ctx, cache)
	if err != nil {
		return err
	}
	defer lock.Close()
	_, err = fetchKernel(ctx, cache, func(string) {})
	return err
}

func lockCache(ctx context.Context, cache string) (*flock.Flock, error) {
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return nil, fmt.Errorf("making the cache: %w", err)
	}
	lock := flock.New(filepath.Join(cache, "boot.lock"))
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return nil, fmt.Errorf("locking the cache: %w", err)
	}
	return lock, nil
}

// prune removes the initramfs of each build that has not been started today.
// An agent boots from its own copy.
func prune(cache string) error {
	paths, err := filepath.Glob(filepath.Join(cache, "initramfs-*.cpio"))
	for _, path := range paths {
		if info, statErr := os.Stat(path); statErr == nil && time.Since(info.ModTime()) > 24*time.Hour {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}
