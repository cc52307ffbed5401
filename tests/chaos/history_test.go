package chaos

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
)

type kind string

const (
	submitted kind = "submitted"
	refused   kind = "refused"
	cancelled kind = "cancelled"
	seen      kind = "seen"
	unfound   kind = "unfound"
	started   kind = "started"  // by a host
	finished  kind = "finished" // by a host
	dropped   kind = "dropped"  // by a restore
)

// event is a call about one idempotency key, and its answer.
type event struct {
	kind    kind
	key     string
	id      api.JobID
	retries int
	attempt int
	state   api.State // that was seen, or that a result asks for
	by      string    // the attempt that the program's exit came from
	result  string    // all that was seen of a job that has ended

	from, until time.Duration
	unknown     bool // it had no answer, so it may take effect at any later time, or never
}

// history is every event of a trial. It is safe for concurrent use.
type history struct {
	epoch time.Time
	mu    sync.Mutex
	list  []event
}

func newHistory() *history { return &history{epoch: time.Now()} }

// add records a call that has just returned.
func (h *history) add(began time.Time, e event) {
	e.from, e.until = began.Sub(h.epoch), time.Since(h.epoch)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.list = append(h.list, e)
}

// saw records a job as an answer showed it. That is an event of its own, since a
// server reads the job after it has changed it, and others may get in between.
func (h *history) saw(began time.Time, job api.Job) {
	e := event{kind: seen, key: job.Name, id: job.ID, state: job.State}
	if job.ExitCode != nil {
		e.by = job.Reason
	}
	if job.State.Final() {
		e.result = fmt.Sprintf("%s at %s on %q after %d attempts, %q, %v", job.State, job.FinishedAt, job.Host, job.Attempts, job.Reason, job.Outputs)
	}
	h.add(began, e)
}

func (h *history) events() []event {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.list)
}
