package api

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// MaxWait is the longest that a server holds a call open for a change.
const MaxWait = 30 * time.Second

// Submit asks for a job to be run. Calls with the same key make one job, so a
// call whose outcome is unknown can be repeated. An empty key matches nothing.
func (c *Client) Submit(ctx context.Context, key string, spec JobSpec) (Answer, error) {
	return Post[Answer](ctx, c, "/v1/jobs", once(key), spec)
}

// once always has a key, since one call may reach several servers.
func once(key string) http.Header { return http.Header{"Idempotency-Key": {cmp.Or(key, rand.Text())}} }

// Plan gives the decision that Submit would, and reserves nothing. The inputs
// need not be uploaded.
func (c *Client) Plan(ctx context.Context, spec JobSpec) (Decision, error) {
	return Post[Decision](ctx, c, "/v1/plans", nil, spec)
}

// Extend asks for a job's deadline to be moved. A refusal leaves it as it was.
func (c *Client) Extend(ctx context.Context, id JobID, deadline time.Time) (Answer, error) {
	return Post[Answer](ctx, c, jobPath(id)+"/extend", nil, Extension{deadline})
}

// Cancel stops a job. One that has ended is returned as it is.
func (c *Client) Cancel(ctx context.Context, id JobID) (Job, error) {
	return Call[Job](ctx, c, Request{Method: http.MethodPost, Path: jobPath(id) + "/cancel"})
}

// Job returns a job as it is now.
func (c *Client) Job(ctx context.Context, id JobID) (Job, error) { return c.Wait(ctx, id, 0) }

// Wait returns a job when it has ended or patience, at most MaxWait, has run out.
func (c *Client) Wait(ctx context.Context, id JobID, patience time.Duration) (Job, error) {
	return Call[Job](ctx, c, get(fmt.Sprintf("%s?wait_ms=%d", jobPath(id), min(patience, MaxWait).Milliseconds())))
}

// Jobs returns every job, oldest first.
func (c *Client) Jobs(ctx context.Context) ([]Job, error) {
	jobs := []Job{}
	for after := ""; ; {
		page, err := Call[JobPage](ctx, c, get("/v1/jobs?after="+url.QueryEscape(after)))
		if err != nil {
			return nil, err
		}
		jobs = append(jobs, page.Jobs...)
		if after = page.Next; after == "" {
			return jobs, nil
		}
	}
}

// Hosts returns every host.
func (c *Client) Hosts(ctx context.Context) ([]Host, error) {
	return Call[[]Host](ctx, c, get("/v1/hosts"))
}

// Host returns the host with an ID or a name.
func (c *Client) Host(ctx context.Context, host HostID) (Host, error) {
	return Call[Host](ctx, c, get(itemPath("hosts", host)))
}

// DrainHost stops new work from going to a host, and moves what has not started.
func (c *Client) DrainHost(ctx context.Context, host HostID) (Host, error) {
	return Call[Host](ctx, c, Request{Method: http.MethodPost, Path: itemPath("hosts", host) + "/drain"})
}

// ResumeHost undoes DrainHost.
func (c *Client) ResumeHost(ctx context.Context, host HostID) (Host, error) {
	return Call[Host](ctx, c, Request{Method: http.MethodPost, Path: itemPath("hosts", host) + "/resume"})
}

// RemoveHost takes a host out of the cluster for good. It must have no jobs,
// unless force is set: they are then treated as lost.
func (c *Client) RemoveHost(ctx context.Context, host HostID, force bool) (Host, error) {
	return Call[Host](ctx, c, Request{Method: http.MethodDelete, Path: fmt.Sprint(itemPath("hosts", host), "?force=", force)})
}

// ImportImage names a root whose blob has been uploaded. It replaces any image
// of that name; jobs that were submitted before keep the one they had.
func (c *Client) ImportImage(ctx context.Context, name string, root Root) (Image, error) {
	return Post[Image](ctx, c, "/v1/images", nil, Import{name, root})
}

// Images returns the images, by name.
func (c *Client) Images(ctx context.Context) ([]Image, error) {
	return Call[[]Image](ctx, c, get("/v1/images"))
}

// RemoveImage takes away an image's name, and returns what it was.
func (c *Client) RemoveImage(ctx context.Context, name string) (Image, error) {
	return Call[Image](ctx, c, Request{Method: http.MethodDelete, Path: itemPath("images", name)})
}

// CreateLease asks for a lease. The key is as for Submit.
func (c *Client) CreateLease(ctx context.Context, key string, spec LeaseSpec) (LeaseAnswer, error) {
	return Post[LeaseAnswer](ctx, c, "/v1/leases", once(key), spec)
}

// Lease returns a lease as it is now.
func (c *Client) Lease(ctx context.Context, id JobID) (Lease, error) {
	return Call[Lease](ctx, c, get(itemPath("leases", id)))
}

// Leases returns every lease, oldest first.
func (c *Client) Leases(ctx context.Context) ([]Lease, error) {
	return Call[[]Lease](ctx, c, get("/v1/leases"))
}

// EndLease has a lease's guest shut down now. It does not wait for that.
func (c *Client) EndLease(ctx context.Context, id JobID) (Lease, error) {
	return Call[Lease](ctx, c, Request{Method: http.MethodPost, Path: itemPath("leases", id) + "/end"})
}

// Screen waits up to MaxWait for a lease's console to show more than offset bytes.
func (c *Client) Screen(ctx context.Context, id JobID, offset int64) (Screen, error) {
	return Call[Screen](ctx, c, get(fmt.Sprintf("%s/console?offset=%d", itemPath("leases", id), offset)))
}

// Type sends keys to a lease's console. Repeating the call types them again.
func (c *Client) Type(ctx context.Context, id JobID, keys []byte) error {
	_, err := Post[struct{}](ctx, c, itemPath("leases", id)+"/console", nil, Keys{keys})
	return err
}

// Log copies to w what an attempt has written to a stream so far, from offset
// on, and returns how much that was. Attempts count from 1.
func (c *Client) Log(ctx context.Context, id JobID, attempt int, stream Stream, offset int64, w io.Writer) (int64, error) {
	body, err := c.Do(ctx, get(fmt.Sprintf("%s/logs/%s?attempt=%d&offset=%d", jobPath(id), stream, attempt, offset)))
	if err != nil {
		return 0, err
	}
	defer body.Close()
	return io.Copy(w, body)
}

// Upload stores content, for use as an input or an image.
func (c *Client) Upload(ctx context.Context, content *io.SectionReader) (Blob, error) {
	return Call[Blob](ctx, c, Send("/v1/blobs", content))
}

// Output copies one of a job's outputs to w.
func (c *Client) Output(ctx context.Context, id JobID, file File, w io.Writer) error {
	return c.Download(ctx, jobPath(id)+"/outputs/"+url.PathEscape(string(file.Digest)), file.Blob, w)
}

// Download copies the blob at path to w, and fails if it is not the one wanted.
func (c *Client) Download(ctx context.Context, path string, want Blob, w io.Writer) error {
	body, err := c.Do(ctx, get(path))
	if err != nil {
		return err
	}
	defer body.Close()
	got, err := CopyBlob(w, body)
	if err == nil && got != want {
		return fmt.Errorf("blob %s of %d bytes is damaged: it reads as %s of %d bytes", want.Digest, want.Size, got.Digest, got.Size)
	}
	return err
}

// CopyBlob copies r to w and returns the digest and size of what passed.
func CopyBlob(w io.Writer, r io.Reader) (Blob, error) {
	hash := sha256.New()
	n, err := io.Copy(io.MultiWriter(w, hash), r)
	return Blob{Digest(fmt.Sprintf("sha256:%x", hash.Sum(nil))), Bytes(n)}, err
}

func get(path string) Request { return Request{Method: http.MethodGet, Path: path} }

func jobPath(id JobID) string { return itemPath("jobs", id) }

// itemPath escapes dots too, or the name ".." would lead to another route.
func itemPath[Name ~string](kind string, name Name) string {
	return "/v1/" + kind + "/" + strings.ReplaceAll(url.PathEscape(string(name)), ".", "%2E")
}
