package leader

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/pacer-vm/pacer/admission/stages"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// Tenants returns those that the caller may see.
func (l *Leader) Tenants(ctx context.Context) []api.Tenant {
	view, tenants := l.State.View(), []api.Tenant{}
	for _, name := range view.TenantNames() {
		if tenant, _ := view.Tenant(name); Caller(ctx).Sees(name) {
			tenants = append(tenants, tenant)
		}
	}
	return tenants
}

// SetTenant makes a tenant, or replaces its quota. What it has already stays.
func (l *Leader) SetTenant(ctx context.Context, name string, quota api.Share) (tenant api.Tenant, err error) {
	if err := api.ValidateTenantName(name); err != nil {
		return tenant, invalid{err}
	}
	l.tenantsMu.Lock()
	defer l.tenantsMu.Unlock()
	if err := l.deleteBlobsOfRemoved(ctx, name); err != nil {
		return tenant, fmt.Errorf("deleting what an earlier tenant %s left in the blob store: %w", name, err)
	}
	err = l.decide(ctx, func(r *round) error {
		if _, exists := r.Tenant(name); !exists && len(r.TenantNames()) >= api.MaxTenants {
			return Invalid("there are %d tenants, which is the limit", api.MaxTenants)
		}
		err := r.propose(state.Command{SetTenant: &api.Tenant{Name: name, Quota: quota}, Audit: Audit(ctx, "tenant.set", name)})
		tenant, _ = r.Tenant(name)
		return err
	})
	return tenant, err
}

// RemoveTenant removes a tenant with its jobs, images and blobs, and revokes its tokens. Its usage stays.
func (l *Leader) RemoveTenant(ctx context.Context, name string) (tenant api.Tenant, err error) {
	l.tenantsMu.Lock()
	defer l.tenantsMu.Unlock()
	var without edition
	if err = l.decide(ctx, func(r *round) error {
		var found bool
		switch tenant, found = r.Tenant(name); {
		case !found:
			return NotFound("tenant", name)
		case name == api.DefaultTenant:
			return Invalid("the tenant %s is the operators' own, and cannot be removed", name)
		case r.Unfinished(name) > 0:
			return Invalid("tenant %s has %s to wait for or cancel first", name, english.Plural(r.Unfinished(name), "unfinished job or lease", "unfinished jobs or leases"))
		}
		err := r.propose(state.Command{RemoveTenant: name, Audit: Audit(ctx, state.TenantRemoval, name)})
		without = r.edition()
		return err
	}); err != nil {
		return tenant, err
	}
	l.learner.recall(without)
	l.gate.forget(name)
	if err := l.deleteBlobsOfRemoved(ctx, name); err != nil { // the next sweep or tenant of that name tries again
		l.Logger.Warn("deleting a removed tenant's blobs", "tenant", name, "error", err)
	}
	return tenant, nil
}

// deleteBlobsOfRemoved does nothing unless the last tenant with a name has been removed.
func (l *Leader) deleteBlobsOfRemoved(ctx context.Context, name string) error {
	view := l.State.View()
	_, exists := view.Tenant(name)
	if _, removed := view.Removal(name); exists || !removed {
		return nil
	}
	return l.sweep(ctx, now().Add(time.Hour), name) // whatever the store's clock says
}

// guestOverQuota says why some guest of a job could never start, even if its tenant had no other.
func guestOverQuota(view state.View, d *draft) string {
	tenant, _ := view.Tenant(d.Tenant)
	for _, st := range d.Spec.Graph() {
		if memory := cmp.Or(st.Memory, d.Spec.Memory); tenant.Quota.Memory > 0 && memory > tenant.Quota.Memory {
			return fmt.Sprintf("one guest of %s would pass tenant %s's quota of %s", memory, d.Tenant, tenant.Quota.Memory)
		}
	}
	return ""
}

// roomUnderQuota returns how much more a tenant may hold.
func roomUnderQuota(view state.View, name string) *stages.Room {
	tenant, _ := view.Tenant(name)
	return &stages.Room{
		Work:   cmp.Or(tenant.Quota.Work, math.MaxFloat64) - tenant.Used.Work,
		Memory: cmp.Or(tenant.Quota.Memory, math.MaxInt64) - tenant.Used.Memory,
	}
}

// overQuota says why a tenant may not have this much more, if it may not.
func overQuota(view state.View, name string, more api.Share) string {
	tenant, _ := view.Tenant(name)
	quota, used := tenant.Quota, tenant.Used
	switch {
	case quota.Queued > 0 && used.Queued+more.Queued > quota.Queued:
		return fmt.Sprintf("tenant %s has its quota of %s", name, english.Plural(quota.Queued, "queued job", ""))
	case quota.Work > 0 && more.Work > 0 && used.Work+more.Work > quota.Work:
		return fmt.Sprintf("tenant %s has %s of work reserved, and %s more would pass its quota of %s", name, used.Work, more.Work, quota.Work)
	case quota.Memory > 0 && more.Memory > 0 && used.Memory+more.Memory > quota.Memory:
		return fmt.Sprintf("tenant %s has %s of memory reserved, and %s more would pass its quota of %s", name, used.Memory, more.Memory, quota.Memory)
	}
	return ""
}

// Usage adds up the days from one date to another, for each tenant that the caller may see.
// Removed tenants are only for a caller who sees every tenant.
func (l *Leader) Usage(ctx context.Context, from, to string) []api.TenantUsage {
	caller, sums := Caller(ctx), map[api.TenantUsage]api.TenantUsage{}
	for day := range l.State.View().DaysFrom(from) {
		if to != "" && day.Key[:len(time.DateOnly)] > to {
			break
		}
		if caller.SeesAll() || caller.Sees(day.Tenant) && day.RemovedAt.IsZero() {
			whose := api.TenantUsage{Tenant: day.Tenant, RemovedAt: day.RemovedAt}
			sum := cmp.Or(sums[whose], whose)
			sum.Add(day.TenantUsage)
			sums[whose] = sum
		}
	}
	all := slices.AppendSeq([]api.TenantUsage{}, maps.Values(sums))
	slices.SortFunc(all, func(a, b api.TenantUsage) int {
		return cmp.Or(strings.Compare(a.Tenant, b.Tenant), a.RemovedAt.Compare(b.RemovedAt))
	})
	return all
}
