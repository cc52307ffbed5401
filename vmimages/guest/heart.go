package guest

import (
	"io"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

const (
	// shortestBeat spaces out news of progress. The host steers every 250 ms,
	// and each heartbeat is paid for from the job's own CPU.
	shortestBeat = 200 * time.Millisecond
	// longestBeat repeats an unchanged status, for an agent that missed it.
	longestBeat = time.Second
)

// heart holds the guest's status and sends it to the host.
type heart struct {
	news   chan struct{} // progress has changed
	urgent chan struct{} // something has happened that the host is waiting for

	mu     sync.Mutex
	status protocol.Status
}

func newHeart() *heart {
	return &heart{news: make(chan struct{}, 1), urgent: make(chan struct{}, 1), status: protocol.Status{Version: protocol.Version}}
}

func (h *heart) setProgress(done float64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if last := h.status.Progress; last == nil || *last != done {
		h.status.Progress = &done
		signal(h.news)
	}
}

// announce changes the status and has it sent at once.
func (h *heart) announce(change func(*protocol.Status)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.status)
	signal(h.urgent)
}

func (h *heart) beat(control io.Writer, outputs []string) {
	var size int64
	var nextSizing time.Time
	for {
		if began := time.Now(); began.After(nextSizing) {
			size = outputSize(outputs)
			nextSizing = began.Add(max(longestBeat, 100*time.Since(began))) // at most 1% of the time
		}
		h.mu.Lock()
		h.status.Seq++
		h.status.OutputBytes = size
		status := h.status
		h.mu.Unlock()
		_ = protocol.Write(control, status) // the next one repeats it

		select {
		case <-h.urgent:
			continue
		case <-time.After(shortestBeat):
		}
		select {
		case <-h.urgent:
		case <-h.news:
		case <-time.After(longestBeat - shortestBeat):
		}
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
