package render

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
)

const redrawInterval = 250 * time.Millisecond

// Meter is a progress bar for transfers, on the status line. Nothing else
// may use the console until it is stopped.
type Meter struct {
	console *Console

	mu          sync.Mutex
	doing       string
	done, total api.Bytes
	drawn       time.Time
	stopped     bool // a request that was given up may still be reading
}

// Meter starts a progress bar.
func (c *Console) Meter(doing string, total api.Bytes) *Meter {
	return &Meter{console: c, doing: doing, total: total, drawn: time.Now()} // so a quick transfer shows none
}

// Set says what is being done, and how much of it. The total may be 0.
func (m *Meter) Set(doing string, done, total api.Bytes) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.doing = doing
	m.done = done
	m.total = total
	m.draw()
}

func (m *Meter) draw() {
	if m.stopped || time.Since(m.drawn) < redrawInterval {
		return
	}
	m.drawn = time.Now()
	if m.total == 0 {
		m.console.SetStatus(fmt.Sprintf("%s  %s", m.doing, m.done))
	} else {
		m.console.SetStatus(fmt.Sprintf("%s  %s %s of %s", progressBar(float64(m.done)/float64(m.total)), m.doing, m.done, m.total))
	}
}

// Stop erases the bar for good.
func (m *Meter) Stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.console.ClearStatus()
	m.stopped = true
}

// Part is one file of a transfer. One that is tried again counts once.
type Part struct {
	meter   *Meter
	reached int64
}

// Part adds a file to the transfer.
func (m *Meter) Part() *Part { return &Part{meter: m} }

func (p *Part) reach(offset int64) {
	p.meter.mu.Lock()
	defer p.meter.mu.Unlock()
	p.meter.done += api.Bytes(offset - p.reached)
	p.reached = offset
	p.meter.draw()
}

// Reading counts what is read from r.
func (p *Part) Reading(r io.ReaderAt) io.ReaderAt { return meteredReader{p, r} }

// Writing counts what is written to w.
func (p *Part) Writing(w io.Writer) io.Writer { return &meteredWriter{Part: p, w: w} }

type meteredReader struct {
	*Part
	r io.ReaderAt
}

func (m meteredReader) ReadAt(data []byte, offset int64) (int, error) {
	n, err := m.r.ReadAt(data, offset)
	m.reach(offset + int64(n))
	return n, err
}

type meteredWriter struct {
	*Part
	w       io.Writer
	written int64
}

func (m *meteredWriter) Write(data []byte) (int, error) {
	n, err := m.w.Write(data)
	m.written += int64(n)
	m.reach(m.written)
	return n, err
}
