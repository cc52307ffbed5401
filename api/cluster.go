package api

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Cluster is the servers that keep the log.
type Cluster struct {
	Servers []Server `json:"servers"`
}

// Server is one of them, as it says of itself if it is reachable.
type Server struct {
	ID        string `json:"id"`
	Address   string `json:"address"`
	Leader    bool   `json:"leader"`
	Voter     bool   `json:"voter" doc:"False while it is catching up after joining."`
	Reachable bool   `json:"reachable"`
	Applied   uint64 `json:"applied_index" doc:"How much of the log it has applied."`
	Digest    Digest `json:"digest,omitempty" doc:"Of its whole state, if that was asked for."`

	Clock time.Time `json:"clock,omitzero" required:"false"`
}

// Spare returns how many more voters could fail with the cluster still working.
// It is negative if too many have.
func (c Cluster) Spare() int {
	var voters, reachable int
	for _, s := range c.Servers {
		if s.Voter {
			voters++
		}
		if s.Voter && s.Reachable {
			reachable++
		}
	}
	return reachable - (voters/2 + 1)
}

// Restored says what a snapshot brought.
type Restored struct {
	Jobs    int `json:"jobs"`
	Dropped int `json:"dropped_jobs" doc:"Those that were submitted after the snapshot."`
}

// Cluster returns the servers, with or without a digest of each one's state. It
// works while there is no leader.
func (c *Client) Cluster(ctx context.Context, digests bool) (Cluster, error) {
	return Call[Cluster](ctx, c, get(fmt.Sprint("/v1/cluster?digests=", digests)))
}

// RemoveServer takes a server, named by its ID or address, out of the cluster.
func (c *Client) RemoveServer(ctx context.Context, server string) (Server, error) {
	return Call[Server](ctx, c, Request{Method: http.MethodDelete, Path: itemPath("cluster/servers", server)})
}

// Snapshot copies the cluster's state to w. Blobs are not in it.
func (c *Client) Snapshot(ctx context.Context, w io.Writer) (Blob, error) {
	body, err := c.Do(ctx, get("/v1/cluster/snapshot"))
	if err != nil {
		return Blob{}, err
	}
	defer body.Close()
	return CopyBlob(w, body)
}

// Restore takes the cluster back to a snapshot.
func (c *Client) Restore(ctx context.Context, snapshot *io.SectionReader) (Restored, error) {
	return Call[Restored](ctx, c, Send("/v1/cluster/snapshot", snapshot))
}
