package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// cluster plays the servers.
type cluster struct {
	mu          sync.Mutex
	down        bool
	ahead       time.Duration // of the host's clock
	assignments agentapi.Assignments
	changed     chan struct{}
	report      agentapi.Report
	blobs       map[api.Digest]string
	live        map[liveLog]string
	results     map[agentapi.AttemptID]agentapi.Result
	fetches     int
	screen      string
	keys        chan string
	checkpoints []agentapi.StoredCheckpoint
	tunnels     chan net.Conn // the other host's end of each that is asked for
}

type liveLog struct {
	agentapi.AttemptID
	api.Stream
}

func newCluster() *cluster {
	return &cluster{
		assignments: agentapi.Assignments{Revision: 1}, changed: make(chan struct{}), keys: make(chan string), tunnels: make(chan net.Conn),
		blobs: map[api.Digest]string{}, live: map[liveLog]string{}, results: map[agentapi.AttemptID]agentapi.Result{},
	}
}

func (c *cluster) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

func (c *cluster) serve(ctx context.Context, f func()) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.down {
		return api.ErrUnavailable
	}
	f()
	return nil
}

func (c *cluster) setDown(down bool) { c.locked(func() { c.down = down }) }

// assign replaces the host's assignments.
func (c *cluster) assign(list ...agentapi.Assignment) {
	c.locked(func() {
		c.assignments = agentapi.Assignments{Revision: c.assignments.Revision + 1, List: list}
		close(c.changed)
		c.changed = make(chan struct{})
	})
}

func (c *cluster) status(a agentapi.Assignment) (status agentapi.AttemptStatus) {
	c.locked(func() {
		if i := slices.IndexFunc(c.report.Attempts, func(s agentapi.AttemptStatus) bool { return s.AttemptID == a.AttemptID }); i >= 0 {
			status = c.report.Attempts[i]
		}
	})
	return status
}

func (c *cluster) result(a agentapi.Assignment) (r agentapi.Result, ok bool) {
	c.locked(func() { r, ok = c.results[a.AttemptID] })
	return r, ok
}

func (c *cluster) content(b api.Blob) (text string) {
	c.locked(func() { text = c.blobs[b.Digest] })
	return text
}

func (c *cluster) liveLog(a agentapi.Assignment, stream api.Stream) (text string) {
	c.locked(func() { text = c.live[liveLog{a.AttemptID, stream}] })
	return text
}

func (c *cluster) Assignments(ctx context.Context, known agentapi.Assignments) (agentapi.Assignments, error) {
	for {
		var latest agentapi.Assignments
		var changed <-chan struct{}
		if err := c.serve(ctx, func() { latest, changed = c.assignments, c.changed }); err != nil || latest.Revision != known.Revision {
			return latest, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (c *cluster) Report(ctx context.Context, r agentapi.Report) (reply agentapi.Reply, err error) {
	err = c.serve(ctx, func() {
		c.report, reply = r, agentapi.Reply{Now: time.Now().Add(c.ahead), Next: 500 * time.Millisecond}
	})
	return reply, err
}

func (*cluster) Maintain(context.Context, agentapi.Reply) error { return nil }

func (c *cluster) Input(ctx context.Context, _ api.JobID, blob api.Blob, w io.Writer) error {
	var text string
	var ok bool
	if err := c.serve(ctx, func() { text, ok = c.blobs[blob.Digest]; c.fetches++ }); err != nil {
		return err
	}
	if !ok {
		return fmt.Errorf("there is no blob %s", blob.Digest)
	}
	_, err := io.WriteString(w, text)
	return err
}

func (c *cluster) AppendLog(ctx context.Context, id agentapi.AttemptID, stream api.Stream, offset int64, data []byte) (size int64, err error) {
	err = c.serve(ctx, func() {
		log := liveLog{id, stream}
		if offset == int64(len(c.live[log])) {
			c.live[log] += string(data)
		}
		size = int64(len(c.live[log]))
	})
	return size, err
}

func (c *cluster) Show(ctx context.Context, _ api.JobID, data []byte) error {
	return c.serve(ctx, func() { c.screen += string(data) })
}

func (c *cluster) Keys(ctx context.Context, _ api.JobID) ([]byte, error) {
	select {
	case keys := <-c.keys:
		return []byte(keys), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *cluster) Store(ctx context.Context, _ api.JobID, content *io.SectionReader) (api.Blob, error) {
	var text bytes.Buffer
	blob, err := api.CopyBlob(&text, io.NewSectionReader(content, 0, content.Size()))
	if err != nil {
		return blob, err
	}
	return blob, c.serve(ctx, func() { c.blobs[blob.Digest] = text.String() })
}

// Finish keeps an attempt's first result, since final states stay final.
func (c *cluster) Finish(ctx context.Context, r agentapi.Result) error {
	return c.serve(ctx, func() {
		if _, ok := c.results[r.AttemptID]; !ok {
			c.results[r.AttemptID] = r
		}
	})
}

func (c *cluster) AddCheckpoint(ctx context.Context, checkpoint agentapi.StoredCheckpoint) error {
	return c.serve(ctx, func() { c.checkpoints = append(c.checkpoints, checkpoint) })
}

// Real guests in tests/e2e have these three.

func (c *cluster) DataPieces(context.Context, api.JobID, api.Digest) ([]api.File, error) {
	return nil, errors.ErrUnsupported
}

func (c *cluster) Secrets(context.Context, api.JobID) (agentapi.Secrets, error) {
	return agentapi.Secrets{}, errors.ErrUnsupported
}

func (c *cluster) AnswerExec(context.Context, agentapi.ExecCall) (io.ReadWriteCloser, error) {
	return nil, errors.ErrUnsupported
}

// Tunnel meets the other host's cluster, if that has the same tunnels.
func (c *cluster) Tunnel(ctx context.Context, _ api.JobID, _ uint64) (io.ReadWriteCloser, error) {
	own, other := net.Pipe()
	select {
	case c.tunnels <- other:
		return own, nil
	case offered := <-c.tunnels:
		return offered, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
