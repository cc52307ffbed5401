package storage

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/renameio/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/times"
)

var errNoRoom = errors.New("the image cache is full of images that are needed sooner")

// ImageCache is the host's copies of images, and the disks of data sets. A file has its digest for a name
// only once that has been verified. A guest gets a hard link, so an image can be
// evicted from under it.
type ImageCache struct {
	dir   string
	limit api.Bytes

	mu      sync.Mutex
	entries map[api.Digest]*cachedImage
}

type cachedImage struct {
	size     api.Bytes
	needed   time.Time     // when it will next be, or else when it last was
	boot     api.CPUTime   // what the last boot from it cost
	arriving chan struct{} // closed when its fetch ends; nil once it is here
}

// OpenImageCache takes over the images in dir, and evicts those that are past the limit.
func OpenImageCache(dir string, limit api.Bytes) (*ImageCache, error) {
	c := &ImageCache{dir: dir, limit: limit, entries: map[api.Digest]*cachedImage{}}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if info, statErr := file.Info(); statErr == nil && api.Digest("sha256:"+file.Name()).Valid() {
			c.entries[api.Digest("sha256:"+file.Name())] = &cachedImage{size: api.Bytes(info.Size()), needed: info.ModTime()}
		} else { // a crash cut its fetch short
			err = errors.Join(err, os.Remove(filepath.Join(dir, file.Name())))
		}
	}
	return c, cmp.Or(err, c.makeRoom(0, time.Now()))
}

func (c *ImageCache) path(digest api.Digest) string {
	return filepath.Join(c.dir, strings.TrimPrefix(string(digest), "sha256:"))
}

// Fetch returns when an image that is needed at a time is here. download must
// fail unless it has written the very content that the digest names.
func (c *ImageCache) Fetch(ctx context.Context, image api.Blob, needed time.Time, download func(*os.File) error) error {
	for {
		entry, arriving, err := c.claim(image, needed)
		switch {
		case entry != nil:
			return c.fill(image.Digest, entry, download)
		case arriving == nil:
			return err
		}
		select {
		case <-arriving:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// claim returns a new entry for the caller to fill, or the end of another's fetch
// to wait for, or neither if the image is here.
func (c *ImageCache) claim(image api.Blob, needed time.Time) (*cachedImage, <-chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	needed = times.Later(needed, now)
	if entry := c.entries[image.Digest]; entry != nil {
		if !entry.needed.After(now) || needed.Before(entry.needed) {
			entry.needed = needed
		}
		return nil, entry.arriving, nil
	}
	if err := c.makeRoom(image.Size, needed); err != nil {
		return nil, nil, err
	}
	c.entries[image.Digest] = &cachedImage{size: image.Size, needed: needed, arriving: make(chan struct{})}
	return c.entries[image.Digest], nil, nil
}

func (c *ImageCache) fill(digest api.Digest, entry *cachedImage, download func(*os.File) error) error {
	file, err := renameio.NewPendingFile(c.path(digest), renameio.WithTempDir(c.dir), renameio.WithStaticPermissions(0o400))
	if err == nil {
		if err = download(file.File); err == nil {
			err = file.CloseAtomicallyReplace()
		}
		err = errors.Join(err, file.Cleanup())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	close(entry.arriving)
	entry.arriving = nil
	if err != nil {
		delete(c.entries, digest)
	}
	return err
}

// makeRoom evicts the images that were used longest ago, and then those that are
// needed last. One that is needed at once goes in even if what is still arriving
// leaves no room.
func (c *ImageCache) makeRoom(size api.Bytes, needed time.Time) error {
	now := time.Now()
	excess := size - c.limit
	for _, entry := range c.entries {
		excess += entry.size
	}
	evictionOrder := func(a, b api.Digest) int {
		aNeeded, bNeeded := c.entries[a].needed, c.entries[b].needed
		if aNeeded.After(now) && bNeeded.After(now) {
			return bNeeded.Compare(aNeeded)
		}
		return aNeeded.Compare(bNeeded)
	}
	var victims []api.Digest
	for _, digest := range slices.SortedFunc(maps.Keys(c.entries), evictionOrder) {
		entry := c.entries[digest]
		neededSooner := entry.needed.After(now) && !entry.needed.After(needed)
		if excess > 0 && entry.arriving == nil && !neededSooner {
			victims = append(victims, digest)
			excess -= entry.size
		}
	}
	if excess > 0 && needed.After(now) {
		return errNoRoom
	}
	var err error
	for _, digest := range victims {
		delete(c.entries, digest)
		err = errors.Join(err, os.RemoveAll(c.path(digest)))
	}
	return err
}

// Link gives an image another name. It calls fetch first, and again if the image
// is evicted or deleted in between.
func (c *ImageCache) Link(digest api.Digest, path string, fetch func() error) (err error) {
	for range 3 {
		if err = cmp.Or(fetch(), os.RemoveAll(path)); err != nil {
			return err
		}
		if err = os.Link(c.path(digest), path); !errors.Is(err, fs.ErrNotExist) {
			return cmp.Or(err, os.Chtimes(path, time.Time{}, time.Now())) // for the next agent's order of eviction
		}
		c.mu.Lock()
		if entry := c.entries[digest]; entry != nil && entry.arriving == nil {
			delete(c.entries, digest)
		}
		c.mu.Unlock()
	}
	return err
}

// ObserveBoot takes what it cost to boot from an image.
func (c *ImageCache) ObserveBoot(digest api.Digest, cpu api.CPUTime) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if entry := c.entries[digest]; entry != nil {
		entry.boot = cpu
	}
}

// List returns the images that are here, each with what its last boot cost.
func (c *ImageCache) List() map[api.Digest]api.CPUTime {
	c.mu.Lock()
	defer c.mu.Unlock()
	here := map[api.Digest]api.CPUTime{}
	for digest, entry := range c.entries {
		if entry.arriving == nil {
			here[digest] = entry.boot
		}
	}
	return here
}
