package agent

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

// clock relates the host's time to the leader's, which deadlines go by. The host's
// wall clock may be wrong or jump, so every local time that it gives out carries a
// monotonic reading, and is compared by that.
type clock struct {
	mu      sync.Mutex
	local   time.Time
	cluster time.Time // at the same instant

	set atomic.Bool // by the leader, since the host booted
}

func newClock() *clock {
	now := time.Now()
	return &clock{local: now, cluster: now.UTC()}
}

// toLocal and toCluster leave a zero time as it is.
func (c *clock) toLocal(t time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.IsZero() {
		return t
	}
	return c.local.Add(t.Sub(c.cluster))
}

func (c *clock) toCluster(t time.Time) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.IsZero() {
		return t
	}
	return c.cluster.Add(t.Sub(c.local))
}

func (c *clock) now() time.Time { return c.toCluster(time.Now()) }

func (c *clock) reservation(r api.Reservation) model.Reservation {
	steps := make([]api.Step, len(r.Steps))
	for i, s := range r.Steps {
		steps[i] = api.Step{From: c.toLocal(s.From), Until: c.toLocal(s.Until), Rate: s.Rate}
	}
	return model.Reservation{Start: c.toLocal(r.Start), End: c.toLocal(r.End), Total: r.Total, Steps: steps}
}

// hear takes the time that the leader gave between two local ones, and returns how
// far that moved the clock. It moves only if it is shown to be wrong, so a slow
// answer disturbs nothing.
func (c *clock) hear(asked, answered, said time.Time) time.Duration {
	defer c.set.Store(true)
	believed := c.toCluster(answered)
	if !believed.Before(said) && !c.toCluster(asked).After(said) {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.local, c.cluster = answered, said.UTC()
	return said.Sub(believed)
}

// setting is how a clock outlasts its agent, for one that starts with no leader to
// ask. Guests do not outlast a boot, so it need not either.
type setting struct {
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

func (c *clock) save(dir string) error {
	id, since, err := uptime()
	text, jsonErr := json.Marshal(setting{id, c.now().Add(-since)})
	if err := cmp.Or(err, jsonErr); err != nil {
		return err
	}
	return renameio.WriteFile(clockFile(dir), text, 0o600)
}

// loadClock goes by the wall clock if nothing has been saved since the host booted.
func loadClock(dir string) *clock {
	var saved setting
	c := newClock()
	id, since, err := uptime()
	text, readErr := os.ReadFile(clockFile(dir))
	if cmp.Or(err, readErr, json.Unmarshal(text, &saved)) == nil && saved.BootID == id {
		c.cluster = saved.Booted.Add(since)
		c.set.Store(true)
	}
	return c
}
