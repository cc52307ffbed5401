// Package leader makes the cluster's decisions. It shows the state to admission,
// and proposes the answer to the log.
//
// What agents report several times a second stays in its memory. Only changes
// that must outlive it become commands.
package leader

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/blobs"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/wait"
)

var (
	// ErrNotFound is in the error for something that does not exist, or that the
	// caller may not see.
	ErrNotFound = errors.New("there is no such")
	// ErrInvalid is in the error for a request that could never be granted as it
	// is written.
	ErrInvalid = errors.New("invalid request")
	// ErrRevoked answers a request whose token was revoked while it was under way.
	ErrRevoked = errors.New("the token has been revoked")
	// ErrRemoved answers a host that has been taken out of the cluster.
	ErrRemoved = errors.New("this host has been removed from the cluster")
)

// NotFound returns the error for a thing of some kind.
func NotFound[Name ~string](kind string, name Name) error {
	return fmt.Errorf("%w %s: %.60q", ErrNotFound, kind, name)
}

// invalid marks err as the caller's fault, and keeps its words.
type invalid struct{ error }

func (invalid) Is(target error) bool { return target == ErrInvalid }

// Invalid returns an error that is the caller's fault.
func Invalid(format string, args ...any) error { return invalid{fmt.Errorf(format, args...)} }

// Log is the replicated log.
type Log interface {
	// Append adds commands after those of earlier calls. durable returns when they are
	// stored and applied. After an error, any first part of them may yet be.
	Append(commands [][]byte) (durable func(context.Context) error)
}

// Config is what a leader works with.
type Config struct {
	State *state.State // up to date with the log
	Log   Log
	Blobs blobs.Store
	Live  blobs.Live
	// Retention is how long a job is kept after its end.
	Retention time.Duration
	// LostAfter is how long a host may be silent before its jobs go elsewhere.
	LostAfter  time.Duration
	NoBroker   bool
	FixedSplit bool
	Logger     *slog.Logger
}

// Leader lasts for one term of office. It is safe for concurrent use.
type Leader struct {
	Config
	planner
	hearing
	gate        gate
	learner     learner
	actuary     actuary
	helm        helm
	manifests   manifests
	traces      traces
	dispatchNow wait.Signal

	metrics     metrics
	began       time.Time
	endedBefore api.TenantUsage // on that day

	pins   pins
	logsMu sync.Mutex // held to store live logs

	// tenantsMu keeps a tenant from being made while the blobs of the last of its name are deleted.
	tenantsMu sync.Mutex

	consolesMu sync.Mutex
	consoles   map[api.JobID]*console
}

// New returns a leader, which decides nothing until it is run.
func New(config Config) *Leader {
	l := &Leader{
		Config: config, planner: newPlanner(), pins: newPins(), dispatchNow: wait.NewSignal(), consoles: map[api.JobID]*console{},
		hearing: hearing{since: time.Now(), reports: map[api.HostID]report{}},
	}
	l.traces.jobs, l.metrics, l.began = map[api.JobID]*trace{}, newMetrics(), now()
	l.endedBefore = endedSince(config.State.View(), l.began)
	l.manifests.forget()
	l.learner.recall(edition{View: config.State.View()})
	l.actuary.refitNow = wait.NewSignal()
	l.actuary.fit(config.State)
	l.countHosts(config.State.View())
	l.gate.recall(config.State.View())
	return l
}

// Run leads until ctx ends or the log refuses a command. The leader is of no
// more use after that, since it cannot know what was stored.
func (l *Leader) Run(ctx context.Context) error {
	var chores sync.WaitGroup
	defer chores.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	chores.Go(func() { l.repeat(ctx, "watching hosts", min(time.Second, l.LostAfter/4), nil, l.watchHosts) })
	chores.Go(func() { l.repeat(ctx, "placing jobs", time.Second, l.dispatchNow, l.dispatch) })
	chores.Go(func() { l.repeat(ctx, "collecting old jobs", min(time.Minute, l.Retention/4), nil, l.collect) })
	chores.Go(func() { l.repeat(ctx, "learning", time.Second, nil, l.learn) })
	chores.Go(func() { l.repeat(ctx, "assessing hosts", time.Minute, l.actuary.refitNow, l.assess) })
	chores.Go(func() { l.repeat(ctx, "watching deadlines", time.Second, nil, l.watchDeadlines) })
	chores.Go(func() { l.repeat(ctx, "storing the logs of stopped attempts", time.Second, nil, l.storeLogs) })
	return l.takeRounds(ctx)
}

// repeat does a chore every so often, and when it is woken. However often that is,
// the chore takes no more than a quarter of the time.
func (l *Leader) repeat(ctx context.Context, doing string, every time.Duration, wake wait.Signal, chore func(context.Context) error) {
	for rest := time.Duration(0); wait.For(ctx, rest); {
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-time.After(every):
		}
		began := time.Now()
		if err := chore(ctx); err != nil && ctx.Err() == nil {
			l.Logger.Warn(doing, "error", err)
		}
		rest = min(3*time.Since(began), time.Second)
	}
}

// now has no zone and no monotonic reading, like every time that has been
// through the log.
func now() time.Time { return time.Now().UTC() }
