package agent

import (
	"context"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller/agent/attempt"
	"github.com/pacer-vm/pacer/controller/agent/storage"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// backlog is more than fits in one call to the server.
var backlog = strings.Repeat("a line of output\n", 50000)

// talkative prints a line, and a backlog as it is stopped.
func talkative(g *guest) {
	g.boot()
	g.print(protocol.Stdout, "first\n")
	select {
	case <-g.stop:
		g.print(protocol.Stdout, backlog)
		g.print(protocol.Stderr, "last\n")
		g.exit(protocol.Exit{Code: 143})
	case <-g.Done():
	}
}

// logStore is a cluster that can be made to refuse live logs.
type logStore struct {
	*cluster
	status atomic.Int64
}

func (s *logStore) AppendLog(ctx context.Context, id agentapi.AttemptID, stream api.Stream, offset int64, data []byte) (int64, error) {
	if status := s.status.Load(); status != 0 {
		return 0, refusal(int(status))
	}
	return s.cluster.AppendLog(ctx, id, stream, offset, data)
}

func (r *rig) refuseLogs(status int64) *logStore {
	store := &logStore{cluster: r.cluster}
	store.status.Store(status)
	r.servers = store
	return store
}

func (r *rig) awaitNoFiles() {
	r.t.Helper()
	r.await("the removal of every attempt's files", func() bool {
		left, err := os.ReadDir(storage.AttemptDir(r.config.Dir, ""))
		return err == nil && len(left) == 0
	})
}

func (r *rig) wantAllThatWasSaid(a agentapi.Assignment) {
	r.t.Helper()
	r.awaitNoFiles()
	if out, errs := r.liveLog(a, api.Stdout), r.liveLog(a, api.Stderr); out != "first\n"+backlog || errs != "last\n" {
		r.t.Errorf("the server has %d bytes of stdout, and stderr %q", len(out), errs)
	}
}

func TestAllThatAStoppedAttemptPrintedReachesAServerThatHadNone(t *testing.T) {
	onRig(t, func(_ *testing.T, r *rig) {
		job := r.bestEffort("job", talkative)
		r.run(job)
		r.await("its first line", func() bool { return r.liveLog(job, api.Stdout) != "" })
		r.locked(func() { clear(r.live) })
		stopped := time.Now()
		r.assign()
		r.wantAllThatWasSaid(job)
		r.wantElapsed(stopped, 0)
	})
}

func TestAnAttemptThatWasStoppedWithNoAgentIsDrainedByTheNext(t *testing.T) {
	onRig(t, func(_ *testing.T, r *rig) {
		job := r.bestEffort("job", talkative)
		leave := r.run(job)
		r.awaitStart(job)
		leave()
		r.run()
		r.wantAllThatWasSaid(job)
	})
}

func TestLastLogsOutlastARefusalAndTheAgentButNotTheirGuest(t *testing.T) {
	onRig(t, func(_ *testing.T, r *rig) {
		store, job := r.refuseLogs(http.StatusInsufficientStorage), r.bestEffort("job", talkative)
		leave := r.run(job)
		r.awaitStart(job)
		r.assign()
		r.awaitNoGuests()
		leave()
		store.status.Store(0)
		r.startAgent()
		r.wantAllThatWasSaid(job)
	})
}

func TestLastLogsAreNotKeptForEver(t *testing.T) {
	for status, kept := range map[int64]time.Duration{http.StatusNotFound: 0, http.StatusInternalServerError: attempt.LongestShipping} {
		onRig(t, func(_ *testing.T, r *rig) {
			r.refuseLogs(status)
			job := r.bestEffort("job", talkative)
			r.run(job)
			r.awaitStart(job)
			stopped := time.Now()
			r.assign()
			time.Sleep(kept - time.Minute)
			r.awaitNoFiles()
			r.wantElapsed(stopped, kept)
		})
	}
}

func TestAStoppedGuestThatPrintsOnIsCutOffAndSoonIfItsMemoryIsNeeded(t *testing.T) {
	for needed, stays := range map[bool]time.Duration{false: attempt.LongestDrain, true: 2 * time.Second} {
		onRig(t, func(_ *testing.T, r *rig) {
			r.roomForOneGuest()
			job := r.reserved("job", 50, 0, time.Hour, func(g *guest) {
				for g.boot(); g.Compute(0.5); {
					g.print(protocol.Stdout, "more\n")
				}
			})
			r.run(job)
			r.awaitStart(job)
			stopped := time.Now()
			if needed {
				r.assign(r.reserved("next", 5, 0, time.Minute, computes(5)))
			} else {
				r.assign()
			}
			r.await("its end", func() bool { return !r.guest(job).Running })
			r.wantElapsed(stopped, stays)
		})
	}
}
