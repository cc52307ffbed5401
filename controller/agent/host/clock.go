package host

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// Clock relates the host's time to the leader's, which deadlines go by. The host's
// wall clock may be wrong or jump, so every local time that it gives out carries a
// monotonic reading, and is compared by that.
type Clock struct {
	mu      sync.Mutex
	local   time.Time
	cluster time.Time // at the same instant

	synced atomic.Bool
}

func newClock() *Clock {
	now := time.Now()
	return &Clock{local: now, cluster: now.UTC()}
}

// ToLocal converts one of the leader's times. A zero time stays zero.
func (c *Clock) ToLocal(t time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.IsZero() {
		return t
	}
	return c.local.Add(t.Sub(c.cluster))
}

// ToCluster is the inverse of ToLocal.
func (c *Clock) ToCluster(t time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.IsZero() {
		return t
	}
	return c.cluster.Add(t.Sub(c.local))
}

func (c *Clock) now() time.Time { return c.ToCluster(time.Now()) }

// Synced reports whether a leader has told the time since the host booted.
func (c *Clock) Synced() bool { return c.synced.Load() }

// LocalReservation is ToLocal for each of a reservation's times.
func (c *Clock) LocalReservation(r api.Reservation) model.Reservation {
	steps := make([]api.Step, len(r.Steps))
	for i, s := range r.Steps {
		steps[i] = api.Step{From: c.ToLocal(s.From), Until: c.ToLocal(s.Until), Rate: s.Rate}
	}
	return model.Reservation{Start: c.ToLocal(r.Start), End: c.ToLocal(r.End), Total: r.Total, Steps: steps}
}

// Sync takes the time that the leader gave between two local ones, and returns how
// far that moved the clock. It moves only if it is shown to be wrong, so a slow
// answer disturbs nothing.
func (c *Clock) Sync(asked, answered, leaderTime time.Time) time.Duration {
	defer c.synced.Store(true)
	believed := c.ToCluster(answered)
	if !believed.Before(leaderTime) && !c.ToCluster(asked).After(leaderTime) {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.local = answered
	c.cluster = leaderTime.UTC()
	return leaderTime.Sub(believed)
}

// savedClock is how a clock outlasts its agent, for one that starts with no leader to
// ask. Guests do not outlast a boot, so it need not either.
type savedClock struct {
	BootID string    `json:"boot_id"`
	Booted time.Time `json:"booted"` // by the leader's clock
}

func uptime() (bootID string, since time.Duration, err error) {
	var now unix.Timespec
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	err = cmp.Or(err, unix.ClockGettime(unix.CLOCK_BOOTTIME, &now))
	return string(id), time.Duration(now.Nano()), err
}

func clockFile(dir string) string { return filepath.Join(dir, "clock.json") }

// Save leaves the clock in an agent's directory, for LoadClock.
func (c *Clock) Save(dir string) error {
	id, since, err := uptime()
	text, jsonErr := json.Marshal(savedClock{id, c.now().Add(-since)})
	if err := cmp.Or(err, jsonErr); err != nil {
		return err
	}
	return renameio.WriteFile(clockFile(dir), text, 0o600)
}

// LoadClock goes by the wall clock if nothing has been saved since the host booted.
func LoadClock(dir string) *Clock {
	var saved savedClock
	c := newClock()
	id, since, err := uptime()
	text, readErr := os.ReadFile(clockFile(dir))
	if cmp.Or(err, readErr, json.Unmarshal(text, &saved)) == nil && saved.BootID == id {
		c.cluster = saved.Booted.Add(since)
		c.synced.Store(true)
	}
	return c
}
