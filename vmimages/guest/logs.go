package guest

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// logs spools the program's streams on disk and sends them to the host. The
// program never waits for an agent, and an agent that restarts misses nothing.
type logs struct {
	spools  [2]*os.File
	secrets [][]byte // to mask; set before the first pipe is made
	more    chan struct{}
	writers sync.WaitGroup
	pipes   []*os.File // held open until the seal, since the program may close a stream and open it again

	mu        sync.Mutex
	written   protocol.Offsets
	sent      protocol.Offsets
	truncated bool
}

func newLogs(dir string) (*logs, error) {
	l := &logs{more: make(chan struct{}, 1)}
	for stream := range l.spools {
		spool, err := os.Create(filepath.Join(dir, fmt.Sprint("log", stream)))
		if err == nil {
			// A program that fills the disk can then still say so.
			err = unix.Fallocate(int(spool.Fd()), 0, 0, protocol.MaxLog)
		}
		if err != nil {
			return nil, fmt.Errorf("making room for the logs: %w", err)
		}
		l.spools[stream] = spool
	}
	return l, nil
}

// pipe returns a file whose content goes to a stream and to watch.
func (l *logs) pipe(stream protocol.Stream, watch io.Writer) (*os.File, error) {
	r, w, err := openStreamPipe(stream)
	if err != nil {
		return nil, err
	}
	l.pipes = append(l.pipes, w)
	l.writers.Go(func() {
		defer r.Close()
		copyMasked(logWriter{l, stream}, io.TeeReader(r, watch), l.secrets)
	})
	return w, nil
}

type logWriter struct {
	*logs
	stream protocol.Stream
}

func (w logWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	end := &w.written[w.stream]
	n, _ := w.spools[w.stream].WriteAt(data[:min(int64(len(data)), protocol.MaxLog-*end)], *end)
	*end += int64(n)
	w.truncated = w.truncated || n < len(data)
	signal(w.more)
	return len(data), nil
}

// seal waits for the pipes to drain and says how long the logs are.
func (l *logs) seal() protocol.Seal {
	for _, pipe := range l.pipes {
		pipe.Close()
	}
	l.writers.Wait()
	l.mu.Lock()
	defer l.mu.Unlock()
	return protocol.Seal{Logs: l.written, Truncated: l.truncated}
}

func (l *logs) rewind(to protocol.Offsets) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sent = to
	signal(l.more)
}

func (l *logs) send(port io.Writer) {
	buffer := make([]byte, protocol.MaxChunk)
	for range l.more {
		backlog := false
		for stream := range l.spools {
			if chunk := l.take(protocol.Stream(stream), buffer); len(chunk.Data) > 0 {
				_ = protocol.Write(port, chunk) // the host asks again for what it misses
				backlog = backlog || len(chunk.Data) == len(buffer)
			}
		}
		if backlog {
			signal(l.more)
		} else {
			time.Sleep(20 * time.Millisecond) // a chatty program's lines gather into one chunk
		}
	}
}

func (l *logs) take(stream protocol.Stream, buffer []byte) protocol.Chunk {
	l.mu.Lock()
	defer l.mu.Unlock()
	offset := l.sent[stream]
	n, _ := l.spools[stream].ReadAt(buffer[:min(int64(len(buffer)), max(0, l.written[stream]-offset))], offset)
	l.sent[stream] += int64(n)
	return protocol.Chunk{Stream: stream, Offset: offset, Data: buffer[:n]}
}
