package api

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/url"
	"regexp"

	"github.com/pacer-vm/pacer/internal/rest"
)

// Digest names a blob by its content: "sha256:" and 64 hexadecimal digits.
type Digest string

var digestForm = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)

// Valid reports whether d is well formed, and so safe to use in a path.
func (d Digest) Valid() bool { return digestForm.MatchString(string(d)) }

// Blob is stored content.
type Blob struct {
	Digest Digest `json:"digest"`
	Size   Bytes  `json:"size_bytes"`
}

// Upload stores content, for use as an input or an image.
func (c *Client) Upload(ctx context.Context, content *io.SectionReader) (Blob, error) {
	return rest.Call[Blob](ctx, c.rest, rest.Send("/v1/blobs", content))
}

// Output copies one of a job's outputs to w.
func (c *Client) Output(ctx context.Context, id JobID, file File, w io.Writer) error {
	body, err := c.rest.Do(ctx, rest.Get(jobPath(id)+"/outputs/"+url.PathEscape(string(file.Digest))))
	if err != nil {
		return err
	}
	defer body.Close()
	return file.Copy(w, body)
}

// Copy copies r to w, and fails if what passed is not b.
func (b Blob) Copy(w io.Writer, r io.Reader) error {
	got, err := CopyBlob(w, r)
	if err == nil && got != b {
		return fmt.Errorf("blob %s of %d bytes is damaged: it reads as %s of %d bytes", b.Digest, b.Size, got.Digest, got.Size)
	}
	return err
}

// CopyBlob copies r to w and returns the digest and size of what passed.
func CopyBlob(w io.Writer, r io.Reader) (Blob, error) {
	hash := sha256.New()
	n, err := io.Copy(io.MultiWriter(w, hash), r)
	return Blob{Digest(fmt.Sprintf("sha256:%x", hash.Sum(nil))), Bytes(n)}, err
}
