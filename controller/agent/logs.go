package agent

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/wait"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

var streams = [...]api.Stream{protocol.Stdout: api.Stdout, protocol.Stderr: api.Stderr}

// logs is the host's copy of a program's streams.
type logs struct {
	files    [len(streams)]*os.File
	unsent   wait.Signal // for ship
	received wait.Signal // for whoever waits for the logs to be complete

	mu     sync.Mutex
	sizes  protocol.Offsets
	missed bool // a chunk came that would have left a hole
}

func logFile(dir string, stream api.Stream) string { return filepath.Join(dir, string(stream)) }

func openLogs(dir string) (*logs, error) {
	l := &logs{unsent: wait.NewSignal(), received: wait.NewSignal()}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	for i, stream := range streams {
		var err error
		if l.files[i], err = os.OpenFile(logFile(dir, stream), os.O_RDWR|os.O_CREATE, 0o600); err == nil {
			l.sizes[i], err = l.files[i].Seek(0, io.SeekEnd)
		}
		if err != nil {
			l.close()
			return nil, err
		}
	}
	l.unsent.Raise()
	return l, nil
}

func (l *logs) close() {
	for _, file := range l.files {
		file.Close() // safe on nil
	}
}

// write keeps the part of a chunk that is new.
func (l *logs) write(c protocol.Chunk) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	have := l.sizes[c.Stream] - c.Offset
	if have < 0 || have >= int64(len(c.Data)) {
		l.missed = l.missed || have < 0
		return nil
	}
	n, err := l.files[c.Stream].Write(c.Data[have:])
	l.sizes[c.Stream] += int64(n)
	l.unsent.Raise()
	l.received.Raise()
	if err != nil {
		return ending{agentapi.Crashed, "keeping its logs: " + err.Error()}
	}
	return nil
}

func (l *logs) size() protocol.Offsets {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sizes
}

// takeMissed reports whether a chunk has been missed since it was last called.
func (l *logs) takeMissed() (missed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	missed, l.missed = l.missed, false
	return missed
}

func (l *logs) reach(want protocol.Offsets) bool {
	have := l.size()
	return have[protocol.Stdout] >= want[protocol.Stdout] && have[protocol.Stderr] >= want[protocol.Stderr]
}

// ship keeps the server's live copy up to date until ctx ends.
func (l *logs) ship(ctx context.Context, s servers, id agentapi.AttemptID) {
	const recheck = 5 * time.Second // a new leader has none of it
	var sent protocol.Offsets
	for {
		select {
		case <-l.unsent:
		case <-time.After(recheck):
			sent = lastBytes(sent)
		case <-ctx.Done():
			return
		}
		if err := l.send(ctx, s, id, &sent); errors.Is(err, api.ErrUnavailable) {
			l.unsent.Raise()
		}
		wait.For(ctx, 100*time.Millisecond)
	}
}

// shipAll returns when the server's live copy is complete, or will not be.
func (l *logs) shipAll(ctx context.Context, s servers, id agentapi.AttemptID) error {
	return persist(ctx, func() error { return l.send(ctx, s, id, new(lastBytes(l.size()))) })
}

// lastBytes returns where the last byte of each stream is. Offering that to the server
// shows how much it has.
func lastBytes(sizes protocol.Offsets) protocol.Offsets {
	for i := range sizes {
		sizes[i] = max(0, sizes[i]-1)
	}
	return sizes
}

// send offers the server what comes after sent, and moves that to wherever it answers.
func (l *logs) send(ctx context.Context, s servers, id agentapi.AttemptID, sent *protocol.Offsets) error {
	const most = 256 << 10
	for i, size := range l.size() {
		for sent[i] < size {
			data := make([]byte, min(most, size-sent[i]))
			if _, err := l.files[i].ReadAt(data, sent[i]); err != nil {
				return err
			}
			next, err := s.AppendLog(ctx, id, streams[i], sent[i], data)
			if err != nil {
				return err
			}
			sent[i] = next
		}
	}
	return nil
}
