package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/internal/rest"
)

// Limits of an image.
const (
	MaxImageBytes = 64 * GiB // as it is stored, and a container image unpacked
	MaxDiskBytes  = 2 * TiB  // as the guest of a VM image sees it
	MaxImages     = 1000     // for each tenant
)

// Format is how an image is stored.
type Format string

// The formats.
const (
	Squashfs Format = "squashfs" // a container's root, which runs on Pacer's kernel
	Qcow2    Format = "qcow2"    // a VM's disk, with a kernel of its own
	Raw      Format = "raw"      // likewise
)

// Bootable reports whether an image of this format brings its own kernel.
func (f Format) Bootable() bool { return f == Qcow2 || f == Raw }

// Root is the disk that a guest runs from.
type Root struct {
	Format Format `json:"format" enum:"squashfs,qcow2,raw"`
	Blob
	Config ImageConfig `json:"config,omitzero" required:"false"`
}

// ImageConfig is how a container image asks to be run. Each field means what it
// does in the OCI image specification.
type ImageConfig struct {
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	Env        []string `json:"env,omitempty"`
	User       string   `json:"user,omitempty"`
	WorkingDir string   `json:"working_dir,omitempty"`
	StopSignal string   `json:"stop_signal,omitempty"`
}

// Image is a root disk under a name of its tenant's choosing.
type Image struct {
	Name   string `json:"name"`
	Tenant string `json:"tenant"`
	Root
	ImportedAt time.Time `json:"imported_at"`
}

// Import asks for a root to be given a name.
type Import struct {
	Name string `json:"name"`
	Root
}

var imageName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._:/@-]{0,254}$`)

// ValidateImageName says why an image cannot have this name, if it cannot.
func ValidateImageName(name string) error {
	if !imageName.MatchString(name) {
		return fmt.Errorf("%.60q is not an image's name: use up to %d letters, digits and . _ : / @ -, such as blast:2.12", name, MaxNameBytes)
	}
	return nil
}

// Validate says what is wrong with r, without looking into its blob.
func (r Root) Validate() error {
	c := r.Config
	text, err := json.Marshal(c)
	switch {
	case err != nil:
		return err
	case !r.Digest.Valid() || r.Size <= 0:
		return errors.New("an image needs the digest and size that its upload returned")
	case r.Size > MaxImageBytes:
		return fmt.Errorf("the image takes %s; the limit is %s", r.Size, MaxImageBytes)
	case Bytes(len(text)) > MaxArgBytes:
		return fmt.Errorf("the image's command and environment take %s; the limit is %s", Bytes(len(text)), MaxArgBytes)
	case !isText(strings.Join(slices.Concat(c.Entrypoint, c.Cmd, c.Env, []string{c.User, c.WorkingDir}), " ")):
		return errors.New("the image's command and environment must be UTF-8 text without NUL")
	case c.WorkingDir != "" && !path.IsAbs(c.WorkingDir):
		return fmt.Errorf("the image's working directory %q is not an absolute path", c.WorkingDir)
	}
	return nil
}

// Argv returns what a job runs in an image, by Docker's rules: the entrypoint,
// then the job's command or else the image's. A job that has its own entrypoint
// takes neither from the image.
func (c ImageConfig) Argv(s JobSpec) []string {
	switch {
	case s.Entrypoint != nil && *s.Entrypoint == "":
		return s.Command
	case s.Entrypoint != nil:
		return slices.Concat([]string{*s.Entrypoint}, s.Command)
	case len(s.Command) > 0:
		return slices.Concat(c.Entrypoint, s.Command)
	}
	return slices.Concat(c.Entrypoint, c.Cmd)
}

// ImportImage names a root whose blob has been uploaded. It replaces any image
// of that name; jobs that were submitted before keep the one they had.
func (c *Client) ImportImage(ctx context.Context, name string, root Root) (Image, error) {
	return rest.Post[Image](ctx, c.rest, "/v1/images", nil, Import{name, root})
}

// Images returns the images, by name.
func (c *Client) Images(ctx context.Context) ([]Image, error) {
	return rest.Call[[]Image](ctx, c.rest, rest.Get("/v1/images"))
}

// RemoveImage takes away an image's name, and returns what it was.
func (c *Client) RemoveImage(ctx context.Context, name string) (Image, error) {
	return rest.Call[Image](ctx, c.rest, rest.Request{Method: http.MethodDelete, Path: itemPath("images", name)})
}
