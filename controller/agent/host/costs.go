package host

import (
	"slices"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Costs are what the host has lately measured of a job's start and end. Each is
// the worst of the last few, because they go into promises.
type Costs struct {
	mu      sync.Mutex
	probed  api.CPUTime // stands in until a job has booted; it may be old
	boots   []api.CPUTime
	staging []api.Bytes // a second
	storing []api.Bytes // a second
}

const (
	keptCosts = 5
	// leastTransfer is the least that says anything about a rate.
	leastTransfer = 16 * api.MiB
	// packing is the cost of having outputs at all.
	packing = 100 * time.Millisecond
)

// NewCosts starts with rates that a slow disk and an emulated guest can meet.
func NewCosts(boot api.CPUTime) *Costs {
	return &Costs{probed: boot, staging: []api.Bytes{50 * api.MiB}, storing: []api.Bytes{20 * api.MiB}}
}

func remember[T api.CPUTime | api.Bytes](c *Costs, list *[]T, value T) {
	c.mu.Lock()
	defer c.mu.Unlock()
	*list = append((*list)[max(0, len(*list)-keptCosts+1):], value)
}

// ObserveBoot takes what it cost to boot a guest that has no image.
func (c *Costs) ObserveBoot(cpu api.CPUTime) { remember(c, &c.boots, cpu) }

// ObserveStaging takes how long it took to fetch inputs or an image.
func (c *Costs) ObserveStaging(size api.Bytes, took time.Duration) {
	c.observeTransfer(&c.staging, size, took)
}

// ObserveStoring takes how long outputs took from a program's end into the store.
func (c *Costs) ObserveStoring(size api.Bytes, took time.Duration) {
	c.observeTransfer(&c.storing, size, took)
}

func (c *Costs) observeTransfer(rates *[]api.Bytes, size api.Bytes, took time.Duration) {
	if size >= leastTransfer && took > 0 {
		// A transfer that waited out a fault must not make the host useless.
		remember(c, rates, max(5*api.MiB, api.Bytes(float64(size)/took.Seconds())))
	}
}

// Current returns the costs that admission should count on.
func (c *Costs) Current() api.Costs {
	c.mu.Lock()
	defer c.mu.Unlock()
	boot := c.probed
	if len(c.boots) > 0 {
		boot = slices.Max(c.boots)
	}
	return api.Costs{Boot: boot, Staging: slices.Min(c.staging)}
}

// ExitTime is how long a guest's kernel takes to free a program's memory, which comes after its last progress.
// That goes at about a gigabyte in the time of a boot. The controller's own margin covers a small program's.
func (c *Costs) ExitTime(memory api.Bytes) time.Duration {
	const small = 64 * api.MiB
	return (c.Current().Boot * api.CPUTime(max(0, memory-small)) / api.CPUTime(api.GiB)).At(1)
}

// StoringTime is how long outputs of this size take from a guest into the store.
func (c *Costs) StoringTime(size api.Bytes) time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return packing + api.Costs{Staging: slices.Min(c.storing)}.StagingTime(min(size, api.TiB))
}
