package agent

import (
	"context"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/wait"
)

// relayConsole joins a lease's console to the servers until the link is closed.
// It is a terminal and not a log: what is shown or typed while no server answers
// is lost.
func (l *link) relayConsole(s servers, id api.JobID) {
	l.readers.Go(func() {
		for l.life.Err() == nil {
			select {
			case <-l.shows:
			case <-l.life.Done(): // with its last words still to send
			}
			l.mu.Lock()
			data := l.unshown
			l.unshown = nil
			l.mu.Unlock()
			if len(data) > 0 {
				ctx, cancel := context.WithTimeout(context.WithoutCancel(l.life), 2*time.Second)
				_ = s.Show(ctx, id, data)
				cancel()
			}
			wait.For(l.life, 10*time.Millisecond)
		}
	})
	l.readers.Go(func() {
		for l.life.Err() == nil {
			keys, err := s.Keys(l.life, id)
			if err == nil && len(keys) > 0 {
				_, err = l.ports[0].Write(keys)
			}
			if err != nil {
				wait.For(l.life, retryEvery)
			}
		}
	})
}
