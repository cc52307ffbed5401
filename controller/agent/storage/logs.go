package storage

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/wait"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// ErrWritingLogs is in the error of a Write that the host's disk did not take.
var ErrWritingLogs = errors.New("keeping its logs")

// Streams has the API's name for each protocol.Stream.
var Streams = [...]api.Stream{protocol.Stdout: api.Stdout, protocol.Stderr: api.Stderr}

// Logs is the host's copy of a program's streams.
type Logs struct {
	// Both are raised when the logs grow.
	Unsent   wait.Signal // for whoever sends them to the servers
	Received wait.Signal // for whoever waits for them to be complete

	files [len(Streams)]*os.File

	mu     sync.Mutex
	sizes  protocol.Offsets
	missed bool // a chunk came that would have left a hole
}

// LogFile is where a stream is kept in an attempt's directory.
func LogFile(dir string, stream api.Stream) string { return filepath.Join(dir, string(stream)) }

// OpenLogs opens the logs in an attempt's directory, and makes them if there are none.
func OpenLogs(dir string) (*Logs, error) {
	l := &Logs{Unsent: wait.NewSignal(), Received: wait.NewSignal()}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	for i, stream := range Streams {
		var err error
		l.files[i], err = os.OpenFile(LogFile(dir, stream), os.O_RDWR|os.O_CREATE, 0o600)
		if err == nil {
			l.sizes[i], err = l.files[i].Seek(0, io.SeekEnd)
		}
		if err != nil {
			l.Close()
			return nil, err
		}
	}
	l.Unsent.Raise()
	return l, nil
}

// Close closes the files.
func (l *Logs) Close() {
	for _, file := range l.files {
		file.Close() // safe on nil
	}
}

// Write keeps the part of a chunk that is new.
func (l *Logs) Write(c protocol.Chunk) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	have := l.sizes[c.Stream] - c.Offset
	if have < 0 || have >= int64(len(c.Data)) {
		l.missed = l.missed || have < 0
		return nil
	}
	n, err := l.files[c.Stream].Write(c.Data[have:])
	l.sizes[c.Stream] += int64(n)
	l.Unsent.Raise()
	l.Received.Raise()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrWritingLogs, err)
	}
	return nil
}

// Size returns the length of each stream.
func (l *Logs) Size() protocol.Offsets {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sizes
}

// TakeMissed reports whether a chunk has been missed since it was last called.
func (l *Logs) TakeMissed() (missed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	missed, l.missed = l.missed, false
	return missed
}

// Reach reports whether each stream is at least as long as wanted.
func (l *Logs) Reach(want protocol.Offsets) bool {
	have := l.Size()
	return have[protocol.Stdout] >= want[protocol.Stdout] && have[protocol.Stderr] >= want[protocol.Stderr]
}

// ReadAt fills data from a stream.
func (l *Logs) ReadAt(stream protocol.Stream, data []byte, offset int64) error {
	_, err := l.files[stream].ReadAt(data, offset)
	return err
}
