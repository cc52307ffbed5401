package guest

import (
	"cmp"
	"io"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

const (
	// shortestBeat is enough for a host that steers every 250 ms.
	shortestBeat = 200 * time.Millisecond
	// longestBeat also repeats an unchanged status, for an agent that missed it.
	longestBeat = time.Second
)

// spacing is how often progress is worth measuring and sending.
//
// Each heartbeat is paid for from the job's own CPU, however slowly the job is
// running. Under emulation five a second cost a twentieth of a CPU, which is a
// quarter of a job that is held to 0.2. So they are frequent only at the start,
// and near the end, when there is little time to correct an error.
func spacing(elapsed time.Duration, progress float64) time.Duration {
	seconds := elapsed.Seconds() / 4
	if progress > 0 && progress < 1 {
		seconds = min(seconds, elapsed.Seconds()*(1-progress)/progress/40)
	}
	return min(longestBeat, max(shortestBeat, time.Duration(seconds*float64(time.Second))))
}

// heart holds the guest's status and sends it to the host.
type heart struct {
	began  time.Time
	news   chan struct{} // progress has changed
	urgent chan struct{} // something has happened that the host is waiting for

	mu     sync.Mutex
	status protocol.Status
}

func newHeart() *heart {
	return &heart{
		began: time.Now(), news: make(chan struct{}, 1), urgent: make(chan struct{}, 1),
		status: protocol.Status{Version: protocol.Version},
	}
}

func (h *heart) setProgress(done float64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if last := h.status.Progress; last == nil || *last != done {
		h.status.Progress = &done
		signal(h.news)
	}
}

func (h *heart) spacing() time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return spacing(time.Since(h.began), *cmp.Or(h.status.Progress, new(0.0)))
}

// announce changes the status and has it sent at once.
func (h *heart) announce(change func(*protocol.Status)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.status)
	signal(h.urgent)
}

func (h *heart) beat(control io.Writer, task protocol.Task) {
	var size int64
	var address string
	var nextSizing time.Time
	var sent *float64
	for {
		if began := time.Now(); began.After(nextSizing) {
			if size = outputSize(task.Outputs); task.Network {
				address = ownAddress()
			}
			nextSizing = began.Add(max(longestBeat, 100*time.Since(began))) // at most 1% of the time
		}
		h.mu.Lock()
		h.status.Seq++
		h.status.OutputBytes, h.status.Address = size, address
		status := h.status
		h.mu.Unlock()
		_ = protocol.Write(control, status) // the next one repeats it
		h.pause(status.Progress != sent)
		sent = status.Progress
	}
}

// pause returns when the next heartbeat is due. The host dates progress by its
// arrival, so a fresh report is worth a short wait.
func (h *heart) pause(afterNews bool) {
	patience := longestBeat
	if afterNews {
		rest := h.spacing() * 3 / 4
		select {
		case <-h.urgent:
			return
		case <-time.After(rest):
		}
		select {
		case <-h.news: // it came during the rest
			patience = rest
		default:
		}
	}
	select {
	case <-h.urgent:
	case <-h.news:
	case <-time.After(patience):
	}
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
