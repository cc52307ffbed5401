package controller

import "github.com/pacer-vm/pacer/api"

const leastQuota api.Rate = 0.01 // the kernel's: a millisecond in each period

const (
	leastShares = 2
	mostShares  = 10000

	// A limit is left alone while it is this close to what is wanted. A write
	// costs libvirt milliseconds and refills the guest's quota.
	quotaDeadband  = 0.08
	sharesDeadband = 0.1
)

const (
	// leaseOutweighs is how many CPUs' worth of shares a lease has. Linux divides
	// each core on its own, so shares that were merely fair would leave a lease
	// short whenever it met a heavy guest on one. Its quota keeps it from others' CPU.
	leaseOutweighs = 20
	// leaseHeadroom makes up for the periods in which a lease waits for a core.
	leaseHeadroom = 1.02
)

// sharesPerCPU is as large as the widest guest allows, so that a best-effort
// guest, at the least shares there are, weighs next to nothing.
func sharesPerCPU(guests []Guest) float64 {
	widest := 2
	for _, g := range guests {
		widest = max(widest, g.CPUs)
		if g.Lease > 0 {
			widest = max(widest, leaseOutweighs)
		}
	}
	return mostShares / float64(widest)
}

// limits turns an award into a quota and shares.
//
// Only a paced job has a quota, and a lease between its boot and its shutdown.
// The others are held apart by their shares alone,
// which leaves no CPU idle and stays fair if the agent dies.
func (b *bid) limits(sharesPerCPU float64) Limits {
	if b.Lease > 0 && b.Phase == Running {
		return Limits{Quota: b.Lease * leaseHeadroom, Shares: mostShares}
	}
	old := b.setting.Limits
	shares := min(mostShares, max(leastShares, float64(b.weight+b.Lease)*sharesPerCPU))
	l := Limits{Shares: int(settle(float64(old.Shares), shares, sharesDeadband))}
	if quota := b.want.pace / api.Rate(b.plant.gain()); quota > 0 && quota < api.Rate(b.CPUs) {
		l.Quota, l.Lift = settle(old.Quota, max(quota, leastQuota), quotaDeadband), b.want.lift
	}
	return l
}

func settle[T ~float64](old, wanted, deadband T) T {
	if old >= wanted*(1-deadband) && old <= wanted*(1+2*deadband) {
		return old
	}
	return wanted
}
