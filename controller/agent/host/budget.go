package host

import (
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Budget is the CPU for the checkpoints of guests that have no allowance for them: leases, and jobs with no reservation.
// Without it, a tenant could take from others' promises by asking for one every few seconds.
type Budget struct {
	rate api.Rate

	mu      sync.Mutex
	balance api.CPUTime
	at      time.Time
}

// A budget is half of the CPU that a host does not sell, and can be saved up for five minutes.
const budgetShare, budgetSavings = 0.05, 5 * time.Minute

// NewBudget returns a full one.
func NewBudget(cpus int) *Budget { return &Budget{rate: budgetShare * api.Rate(cpus)} }

// Take spends some CPU time, unless the budget is overdrawn.
func (b *Budget) Take(now time.Time, cpu api.CPUTime) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.balance, b.at = min(b.balance+b.rate.For(now.Sub(b.at)), b.rate.For(budgetSavings)), now
	if b.balance < 0 {
		return false
	}
	b.balance -= cpu
	return true
}

// Correct spends what has been used beyond what was taken, or gives back the rest.
func (b *Budget) Correct(excess api.CPUTime) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.balance -= excess
}
