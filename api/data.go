package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/internal/rest"
)

// Limits of data sets. One may also take no more than MaxFileBytes.
const (
	MaxDataSets   = 1000 // for each tenant
	MaxDataFiles  = 50_000
	MaxDataPieces = 100_000
	MaxDataMounts = 8 // of one task
)

// DataMount gives a job's program a data set, read-only.
type DataMount struct {
	Name string `json:"name"`
	Path string `json:"path,omitempty" doc:"Where it appears: an absolute path, or one in the working directory. Its name by default."`
}

// Target is where the data set appears.
func (m DataMount) Target() string { return cmp.Or(m.Path, m.Name) }

// DataSet is one version of a named directory.
type DataSet struct {
	Name      string    `json:"name"`
	Tenant    string    `json:"tenant"`
	Version   int       `json:"version" doc:"From 1."`
	Digest    Digest    `json:"digest" doc:"Equal for versions that have the same content."`
	Size      Bytes     `json:"size_bytes"`
	Files     int       `json:"files"`
	CreatedAt time.Time `json:"created_at"`
	Job       JobID     `json:"job,omitempty" doc:"The job that published it."`
}

// Disk names the disk that a host makes of d, and gives about its size.
func (d DataSet) Disk() Blob {
	const block = 4 * KiB
	return Blob{Digest: d.Digest, Size: d.Size + Bytes(d.Files+1)*block}
}

// DataPush asks for a new version of a data set.
type DataPush struct {
	Name   string `json:"name"`
	Pieces []File `json:"pieces" doc:"Its files. Neighbours that have the same name are the pieces of one file, in order."`
}

// Files returns each file of p, with its whole size and the digest of its first piece.
func (p DataPush) Files() (files []File) {
	for _, piece := range p.Pieces {
		if last := len(files) - 1; last >= 0 && files[last].Name == piece.Name && !files[last].Link && !files[last].Directory {
			files[last].Size += piece.Size
		} else {
			files = append(files, piece)
		}
	}
	return files
}

// Validate says what is wrong with p, without looking at its blobs.
func (p DataPush) Validate() error {
	if len(p.Pieces) > MaxDataPieces {
		return fmt.Errorf("the data set is in %d pieces; the limit is %d", len(p.Pieces), MaxDataPieces)
	}
	for _, piece := range p.Pieces {
		if err := piece.validate("file"); err != nil {
			return err
		}
	}
	if size := TotalSize(p.Pieces); size > MaxFileBytes {
		return fmt.Errorf("the data set takes %s; the limit is %s", size, MaxFileBytes)
	}
	return cmp.Or(ValidateName("data set", p.Name), validateNames("file", namesOf(p.Files()), MaxDataFiles))
}

func (s JobSpec) validateData() error {
	if len(s.Data) > MaxDataMounts {
		return fmt.Errorf("there are %d data sets; the limit is %d", len(s.Data), MaxDataMounts)
	}
	taken := slices.Concat(namesOf(s.Inputs), s.Outputs)
	for _, m := range s.Data {
		target := m.Target()
		overlap := slices.IndexFunc(taken, func(name string) bool { return within(name, target) || within(target, name) })
		switch err := ValidateName("data set", m.Name); {
		case err != nil:
			return err
		case !ValidFileName(strings.TrimPrefix(target, "/")) || !isText(target) || len(target) > MaxPathBytes:
			return fmt.Errorf("data set %s cannot appear at %.100q; give a plain path, such as db or /srv/db", m.Name, target)
		case path.IsAbs(target) && slices.Contains([]string{"dev", "proc", "sys"}, strings.Split(target, "/")[1]):
			return fmt.Errorf("data set %s cannot appear at %s, which the guest's system needs", m.Name, target)
		case overlap >= 0:
			return fmt.Errorf("data set %s at %q would be in the way of %q; give it another place, as %[1]s:PATH", m.Name, target, taken[overlap])
		}
		taken = append(taken, target)
	}
	return nil
}

// within reports whether a path is a directory, or is below it.
func within(name, dir string) bool { return strings.HasPrefix(name+"/", dir+"/") }

// BlobList is some blobs of the caller's.
type BlobList struct {
	Blobs []Blob `json:"blobs" maxItems:"10000"`
}

// MissingBlobs returns those of up to 10,000 blobs that are yet to be uploaded.
func (c *Client) MissingBlobs(ctx context.Context, blobs []Blob) ([]Blob, error) {
	missing, err := rest.Post[BlobList](ctx, c.rest, "/v1/blobs/missing", nil, BlobList{blobs})
	return missing.Blobs, err
}

// PushData makes a new version of a data set from pieces that have been uploaded. If its
// content is that of the current version, it returns that one.
func (c *Client) PushData(ctx context.Context, push DataPush) (DataSet, error) {
	return rest.Post[DataSet](ctx, c.rest, "/v1/data", nil, push)
}

// DataSets returns the current version of each.
func (c *Client) DataSets(ctx context.Context) ([]DataSet, error) {
	return rest.Call[[]DataSet](ctx, c.rest, rest.Get("/v1/data"))
}

// RemoveData removes a data set, and returns what it was. Jobs that have it keep it.
func (c *Client) RemoveData(ctx context.Context, name string) (DataSet, error) {
	return rest.Call[DataSet](ctx, c.rest, rest.Request{Method: http.MethodDelete, Path: itemPath("data", name)})
}
