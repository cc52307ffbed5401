package agentapi

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/rest"
)

// This file is about carrying a guest on elsewhere: from a checkpoint, or by a move.

// Origin is the running guest that an attempt carries on. It is zero for one that boots its own.
type Origin struct {
	Platform api.Platform `json:"platform"`
	Usage    api.Usage    `json:"usage"` // so far

	Checkpoint int      `json:"checkpoint,omitempty"`
	Manifest   api.Blob `json:"manifest,omitzero" required:"false"`

	Move uint64 `json:"move,omitempty"`
	// Pending says that the guest is still the other host's, and must not run here.
	Pending bool `json:"pending,omitempty"`
}

// IsZero reports whether the guest is to boot.
func (o Origin) IsZero() bool { return o == Origin{} }

// DepartureStatus is how far a host has come with sending a guest away.
type DepartureStatus struct {
	Move  uint64    `json:"move"`
	Sent  api.Bytes `json:"sent_bytes,omitempty"`
	Total api.Bytes `json:"total_bytes,omitempty"`
	Fault string    `json:"fault,omitempty"` // why it has given up, if it has
}

// Arrival is the last word of a guest's old host, which says it only once its own copy is paused until further notice.
type Arrival struct {
	Move     uint64    `json:"move"`
	Usage    api.Usage `json:"usage"`
	PausedAt time.Time `json:"paused_at"`
}

// MaxPacks limits a checkpoint, to about a terabyte.
const MaxPacks = 8192

// StoredCheckpoint is a checkpoint whose blobs are stored.
type StoredCheckpoint struct {
	AttemptID
	Platform api.Platform  `json:"platform"`
	Usage    api.Usage     `json:"usage"`
	Manifest api.Blob      `json:"manifest"`
	Packs    []api.Blob    `json:"packs" maxItems:"8192"`
	Size     api.Bytes     `json:"size_bytes"`
	Sent     api.Bytes     `json:"sent_bytes"`
	Pause    time.Duration `json:"pause_ns"`
}

// AddCheckpoint makes one the attempt's latest.
func (c *Client) AddCheckpoint(ctx context.Context, checkpoint StoredCheckpoint) error {
	_, err := rest.Post[Done](ctx, c.Client, "/v1/agent/checkpoints", nil, checkpoint)
	return err
}

// Tunnel returns a stream to the other host of a move, through the leader, once that host has asked too.
// It lasts until it is closed or ctx ends.
func (c *Client) Tunnel(ctx context.Context, id api.JobID, move uint64) (io.ReadWriteCloser, error) {
	return c.Duplex(ctx, fmt.Sprintf("/v1/agent/jobs/%s/moves/%d", id, move))
}
