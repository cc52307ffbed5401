package present

import (
	"cmp"
	"slices"
	"strings"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// Tenant shows a tenant, with what it has in use.
func (p Presenter) Tenant(t state.Tenant) api.Tenant {
	t.Quota.Storage = t.StorageQuota()
	return api.Tenant{Name: t.Name, Quota: t.Quota, Used: p.View.Used(t.Name)}
}

// Tenants returns those that the caller may see, by name.
func (p Presenter) Tenants() []api.Tenant {
	all, shown := slices.Collect(p.View.Tenants.All()), []api.Tenant{}
	if !p.View.Tenants.Has(api.DefaultTenant) {
		all = append(all, state.Tenant{Name: api.DefaultTenant})
		slices.SortFunc(all, func(a, b state.Tenant) int { return strings.Compare(a.Name, b.Name) })
	}
	for _, tenant := range all {
		if p.Caller.Sees(tenant.Name) {
			shown = append(shown, p.Tenant(tenant))
		}
	}
	return shown
}

// Usage adds up the days from one date to another, for each tenant that the caller may see.
// Removed tenants are only for a caller who sees every tenant.
func (p Presenter) Usage(from, to string) []api.TenantUsage {
	sums := map[state.Day]state.Day{}
	for day := range p.View.Days.From(from) {
		if to != "" && day.Date > to {
			break
		}
		if p.Caller.SeesAll() || p.Caller.Sees(day.Tenant) && day.RemovedAt.IsZero() {
			whose := state.Day{Tenant: day.Tenant, RemovedAt: day.RemovedAt}
			day.Add(sums[whose])
			sums[whose] = day
		}
	}
	all := []api.TenantUsage{}
	for _, d := range sums {
		all = append(all, api.TenantUsage{
			Tenant: d.Tenant, RemovedAt: d.RemovedAt, Jobs: d.Jobs, OnTime: d.OnTime, Late: d.Late, Failed: d.Failed, CPUTime: d.CPUTime,
			MemoryGiBHours: d.MemoryGiBHours, StorageGiBDays: float64(d.Stored) / float64(api.GiB),
		})
	}
	slices.SortFunc(all, func(a, b api.TenantUsage) int {
		return cmp.Or(strings.Compare(a.Tenant, b.Tenant), a.RemovedAt.Compare(b.RemovedAt))
	})
	return all
}

// Token shows a token, without its secret.
func Token(t state.Token) api.Token {
	return api.Token{
		ID: t.ID(), CreatedAt: t.CreatedAt, RevokedAt: t.RevokedAt,
		Grant: api.Grant{Role: t.Role, Tenant: t.Subject, Name: t.Name, ExpiresAt: t.ExpiresAt},
	}
}

// Tokens returns every token, oldest first.
func (p Presenter) Tokens() []api.Token {
	tokens := []api.Token{}
	for token := range p.View.Tokens.All() {
		tokens = append(tokens, Token(token))
	}
	slices.SortStableFunc(tokens, func(a, b api.Token) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return tokens
}

// Audit returns the page of the audit log that follows an ID.
func (p Presenter) Audit(after string) []api.AuditEntry {
	page := []api.AuditEntry{}
	for entry := range p.View.Audit.From(after + "!") {
		page = append(page, api.AuditEntry(*entry))
		if len(page) == pageSize {
			break
		}
	}
	return page
}

// Image shows an image.
func (p Presenter) Image(i state.Image) api.Image {
	if !p.Caller.Owns(i.Tenant) {
		i.Root = withNamesOnly(i.Root)
	}
	return api.Image{Name: i.Name, Tenant: i.Tenant, Root: i.Root, ImportedAt: i.ImportedAt}
}

// Images returns those that the caller may see.
func (p Presenter) Images() []api.Image {
	images := []api.Image{}
	for image := range p.View.Images.All() {
		if p.Caller.Sees(image.Tenant) {
			images = append(images, p.Image(image))
		}
	}
	return images
}
