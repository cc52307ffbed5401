package commands

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// meter is a progress bar for transfers, on the status line. The console is its
// alone until it is stopped.
type meter struct {
	console *console

	mu          sync.Mutex
	doing       string
	done, total api.Bytes
	drawn       time.Time
}

func (c *console) meter(doing string, total api.Bytes) *meter {
	return &meter{console: c, doing: doing, total: total, drawn: time.Now()} // so a quick transfer shows none
}

// set says what is being done, and how much of it. The total may be 0.
func (m *meter) set(doing string, done, total api.Bytes) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.doing, m.done, m.total = doing, done, total
	m.draw()
}

func (m *meter) draw() {
	if time.Since(m.drawn) < refresh {
		return
	}
	if m.drawn = time.Now(); m.total == 0 {
		m.console.setStatus(fmt.Sprintf("%s  %s", m.doing, m.done))
	} else {
		m.console.setStatus(fmt.Sprintf("%s  %s %s of %s", bar(float64(m.done)/float64(m.total)), m.doing, m.done, m.total))
	}
}

func (m *meter) stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.console.clearStatus()
	m.drawn = time.Now().Add(api.MaxHorizon) // a request that was given up may still be reading
}

// part is one file of a transfer. One that is tried again counts once.
type part struct {
	*meter
	reached int64
}

func (m *meter) part() *part { return &part{meter: m} }

func (p *part) reach(offset int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done, p.reached = p.done+api.Bytes(offset-p.reached), offset
	p.draw()
}

func (p *part) reading(r io.ReaderAt) io.ReaderAt { return meteredReader{p, r} }

func (p *part) writing(w io.Writer) io.Writer { return &meteredWriter{part: p, w: w} }

type meteredReader struct {
	*part
	r io.ReaderAt
}

func (m meteredReader) ReadAt(data []byte, offset int64) (int, error) {
	n, err := m.r.ReadAt(data, offset)
	m.reach(offset + int64(n))
	return n, err
}

type meteredWriter struct {
	*part
	w       io.Writer
	written int64
}

func (m *meteredWriter) Write(data []byte) (int, error) {
	n, err := m.w.Write(data)
	m.written += int64(n)
	m.reach(m.written)
	return n, err
}
