package pack

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/pacer-vm/pacer/api"
)

const guestPlatform = "linux/amd64"

// candidate is one of the images in a source.
type candidate struct {
	name string
	id   v1.Hash
	imageConfig
	blobs []blob
}

// blob is where a layer is stored. Docker's own listing gives only the path.
type blob struct {
	path   string
	digest v1.Hash
	size   api.Bytes
}

// imageConfig is the part of an OCI config that matters to a guest.
type imageConfig struct {
	v1.Platform
	Config struct {
		Entrypoint, Cmd, Env         []string
		User, WorkingDir, StopSignal string
	}
	RootFS struct {
		DiffIDs []v1.Hash `json:"diff_ids"`
	}
}

func runnable(p v1.Platform) bool { return p.OS+"/"+p.Architecture == guestPlatform }

func (c candidate) platform() string {
	return path.Join(cmp.Or(c.OS, "unknown"), cmp.Or(c.Architecture, "unknown"), c.Variant)
}

// choose returns the only image that a guest can run.
func choose(found []candidate) (candidate, error) {
	var distinct, fit, baseline []candidate
	for _, c := range found {
		if slices.ContainsFunc(distinct, func(d candidate) bool { return d.id == c.id }) {
			continue // another tag of the same image
		}
		distinct = append(distinct, c)
		if runnable(c.Platform) {
			fit = append(fit, c)
			if c.Variant == "" || c.Variant == "v1" {
				baseline = append(baseline, c)
			}
		}
	}
	switch {
	case len(fit) == 1:
		return fit[0], nil
	case len(baseline) == 1 && !slices.ContainsFunc(fit, func(c candidate) bool { return c.name != fit[0].name }):
		return baseline[0], nil // of one image's variants, the one for every CPU
	case len(fit) > 1:
		return candidate{}, fmt.Errorf("it holds %d images for %s: %s; save only the one that you want", len(fit), guestPlatform, list(fit))
	case len(distinct) == 1:
		return candidate{}, wrongPlatform(distinct[0].platform())
	case len(distinct) > 1:
		return candidate{}, fmt.Errorf("none of its images is for %s, which guests are: %s; build or pull it with --platform %[1]s", guestPlatform, list(distinct))
	}
	return candidate{}, errors.New("it holds no container image")
}

func wrongPlatform(platform string) error {
	return fmt.Errorf("the image is for %.40q, and guests are %s; build or pull it with --platform %[2]s", platform, guestPlatform)
}

func list(images []candidate) string {
	const most = 20
	var names []string
	for _, c := range images[:min(len(images), most)] {
		names = append(names, fmt.Sprintf("%.140q", fmt.Sprintf("%s (%s)", cmp.Or(c.name, fmt.Sprintf("%.19s", c.id)), c.platform())))
	}
	if len(images) > most {
		names = append(names, fmt.Sprintf("and %d more", len(images)-most))
	}
	return strings.Join(names, ", ")
}

func (c candidate) checkLayers() error {
	switch ids := c.RootFS.DiffIDs; {
	case len(c.blobs) > maxLayers:
		return fmt.Errorf("the image has %d layers; the limit is %d", len(c.blobs), maxLayers)
	case len(c.blobs) != len(ids), slices.Contains(ids, v1.Hash{}):
		return fmt.Errorf("the image is corrupt: its config does not name each of its %d layers; build it again", len(c.blobs))
	}
	return nil
}

// container finds the image's layers in f.
func (c candidate) container(f folder) (container, error) {
	if err := c.checkLayers(); err != nil {
		return container{}, err
	}
	image := container{config: api.ImageConfig(c.Config)}
	if dir := image.config.WorkingDir; dir != "" {
		image.config.WorkingDir = path.Join("/", dir)
	}
	for i, b := range c.blobs {
		l := layer{name: fmt.Sprintf("layer %d of %d", i+1, len(c.blobs)), digest: b.digest, diffID: c.RootFS.DiffIDs[i]}
		r, size, err := f.open(b.path)
		if err != nil {
			return container{}, fmt.Errorf("opening %s: %w", l.name, err)
		}
		r.Close()
		l.size, l.open = size, func() (io.ReadCloser, error) {
			r, _, err := f.open(b.path)
			return r, err
		}
		image.layers = append(image.layers, l)
	}
	return image, nil
}
