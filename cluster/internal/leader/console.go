package leader

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// consoleKept is how much of a console's screen is remembered, and how many keys
// may be waiting.
const consoleKept = 64 << 10

// console is where a tenant and a lease's agent meet, since both dial out. It is
// under the leader's consolesMu, and is lost with the leader.
type console struct {
	screen  []byte
	shown   int64 // ever: the offset of the screen's end
	keys    []byte
	changed chan struct{} // closed and replaced at every change
}

// atConsole calls visit until it is content, or the lease or ctx has ended.
func (l *Leader) atConsole(ctx context.Context, id api.JobID, visit func(*console) (content bool)) (ended bool, err error) {
	for {
		view := l.State.View()
		job, err := findLease(view, id)
		if err != nil {
			return false, err
		}
		_, _, jobChanged := view.WatchJob(id)

		l.consolesMu.Lock()
		c := l.consoles[id]
		if c == nil {
			c = &console{changed: make(chan struct{})}
			l.consoles[id] = c
		}
		content, changed := visit(c), c.changed
		l.consolesMu.Unlock()

		if content || job.State.Final() {
			return job.State.Final(), nil
		}
		select {
		case <-changed:
		case <-jobChanged:
		case <-ctx.Done():
			return false, nil
		}
	}
}

func (c *console) announce() {
	close(c.changed)
	c.changed = make(chan struct{})
}

// Show adds to a lease's screen.
func (l *Leader) Show(id api.JobID, data []byte) error {
	_, err := l.atConsole(context.Background(), id, func(c *console) bool {
		c.screen, c.shown = append(c.screen, data...), c.shown+int64(len(data))
		c.screen = c.screen[max(0, len(c.screen)-consoleKept):]
		c.announce()
		return true
	})
	return err
}

// Screen waits for what a lease's console shows after offset. It starts with the
// oldest that it has, if offset is before that or was another leader's.
func (l *Leader) Screen(ctx context.Context, id api.JobID, offset int64) (s api.Screen, err error) {
	s.Ended, err = l.atConsole(ctx, id, func(c *console) bool {
		unseen := c.shown - offset
		if unseen < 0 || unseen > int64(len(c.screen)) {
			unseen = int64(len(c.screen))
		}
		s.Data, s.Next = slices.Clone(c.screen[int64(len(c.screen))-unseen:]), c.shown
		return unseen > 0
	})
	return s, err
}

// Type queues keys for a lease's console.
func (l *Leader) Type(id api.JobID, keys []byte) error {
	var full bool
	ended, err := l.atConsole(context.Background(), id, func(c *console) bool {
		if full = len(c.keys)+len(keys) > consoleKept; !full {
			c.keys = append(c.keys, keys...)
			c.announce()
		}
		return true
	})
	switch {
	case ended:
		return Invalid("lease %s has ended", id)
	case full:
		return Invalid("the console is not reading what is typed")
	}
	return err
}

// TakeKeys waits for what is typed on a lease's console.
func (l *Leader) TakeKeys(ctx context.Context, id api.JobID) (keys api.Keys, err error) {
	_, err = l.atConsole(ctx, id, func(c *console) bool {
		if ctx.Err() == nil { // or they would go to an agent that has hung up
			keys.Data, c.keys = c.keys, nil
		}
		return len(keys.Data) > 0
	})
	return keys, err
}

// closeConsoles forgets those of leases that ended long enough ago for their last words to have been read.
func (l *Leader) closeConsoles(at time.Time) {
	l.consolesMu.Lock()
	defer l.consolesMu.Unlock()
	maps.DeleteFunc(l.consoles, func(id api.JobID, _ *console) bool {
		job, found := l.State.View().Job(id)
		return !found || job.State.Final() && at.Sub(*job.FinishedAt) > time.Minute
	})
}
