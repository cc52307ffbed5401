package leader

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/auth"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

type callerKey struct{}

// As returns the context of a request that came with a token.
func As(ctx context.Context, token state.Token) context.Context {
	return context.WithValue(ctx, callerKey{}, token)
}

// Caller returns the token that a request came with.
func Caller(ctx context.Context) state.Token {
	token, _ := ctx.Value(callerKey{}).(state.Token)
	return token
}

// Audit returns the entry for a change that the caller has asked for.
func Audit[Target ~string](ctx context.Context, action string, target Target) *api.AuditEntry {
	caller := Caller(ctx)
	who := strings.Join(strings.Fields(fmt.Sprint(caller.Role, " ", caller.Subject)), " of ")
	if caller.Name != "" {
		who = fmt.Sprintf("%s (%s)", caller.Name, who)
	}
	return &api.AuditEntry{Token: caller.ID(), Who: who, Action: action, Target: string(target)}
}

// Note puts in the audit log something that the state has no other record of.
func (l *Leader) Note(ctx context.Context, action, target string) error {
	return l.propose(ctx, state.Command{Audit: Audit(ctx, action, target)})
}

// Audit returns the page of the audit log that follows an ID.
func (l *Leader) Audit(after string) []api.AuditEntry {
	page := []api.AuditEntry{}
	for entry := range l.State.View().AuditAfter(after) {
		if page = append(page, entry); len(page) == pageSize {
			break
		}
	}
	return page
}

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

// RemoveTenant removes a tenant with its jobs, images and blobs, and revokes its tokens.
func (l *Leader) RemoveTenant(ctx context.Context, name string) (tenant api.Tenant, err error) {
	if err = l.decide(ctx, func(r *round) error {
		var found bool
		switch tenant, found = r.Tenant(name); {
		case !found:
			return NotFound("tenant", name)
		case name == api.DefaultTenant:
			return Invalid("the tenant %s is the operators' own, and cannot be removed", name)
		case r.Unfinished(name) > 0:
			return Invalid("tenant %s has %d unfinished jobs or leases: wait for them, or cancel them", name, r.Unfinished(name))
		}
		return r.propose(state.Command{RemoveTenant: name, Audit: Audit(ctx, state.TenantRemoval, name)})
	}); err != nil {
		return tenant, err
	}
	l.learner.recall(l.State.View())
	return tenant, l.sweep(ctx, now(), name)
}

// overQuota says why a tenant may not have this much more, if it may not.
func overQuota(view state.View, name string, more api.Share) string {
	tenant, _ := view.Tenant(name)
	quota, used := tenant.Quota, tenant.Used
	switch {
	case quota.Queued > 0 && used.Queued+more.Queued > quota.Queued:
		return fmt.Sprintf("tenant %s has its quota of %d queued jobs", name, quota.Queued)
	case quota.Work > 0 && more.Work > 0 && used.Work+more.Work > quota.Work:
		return fmt.Sprintf("tenant %s has %s of work reserved, and %s more would pass its quota of %s", name, used.Work, more.Work, quota.Work)
	case quota.Memory > 0 && more.Memory > 0 && used.Memory+more.Memory > quota.Memory:
		return fmt.Sprintf("tenant %s has %s of memory reserved, and %s more would pass its quota of %s", name, used.Memory, more.Memory, quota.Memory)
	}
	return ""
}

func showToken(t state.Token) api.Token {
	return api.Token{
		ID: t.ID(), CreatedAt: t.CreatedAt, RevokedAt: t.RevokedAt,
		Grant: api.Grant{Role: t.Role, Tenant: t.Subject, Name: t.Name, ExpiresAt: t.ExpiresAt},
	}
}

// Tokens returns every token, oldest first.
func (l *Leader) Tokens() []api.Token {
	tokens := []api.Token{}
	for token := range l.State.View().Tokens("") {
		if token.Role != state.HostRole {
			tokens = append(tokens, showToken(token))
		}
	}
	slices.SortStableFunc(tokens, func(a, b api.Token) int { return a.CreatedAt.Compare(b.CreatedAt) })
	return tokens
}

// CreateToken makes a token, and returns it with its secret.
func (l *Leader) CreateToken(ctx context.Context, grant api.Grant) (api.Token, error) {
	switch {
	case grant.Role == api.RoleTenant && grant.Tenant == "":
		return api.Token{}, Invalid("a tenant's token needs a --tenant")
	case grant.Role != api.RoleTenant && grant.Role != api.RoleReadOnly && grant.Tenant != "":
		return api.Token{}, Invalid("a token with the role %s is not held to one tenant, so leave out --tenant", grant.Role)
	case !grant.ExpiresAt.IsZero() && grant.ExpiresAt.Before(now()):
		return api.Token{}, Invalid("its expiry is in the past")
	case grant.Role == api.RoleOperator:
		grant.Tenant = api.DefaultTenant
	}
	secret := auth.NewToken()
	token := state.Token{Hash: auth.Hash(secret), Role: grant.Role, Subject: grant.Tenant, Name: grant.Name, CreatedAt: now(), ExpiresAt: grant.ExpiresAt.UTC()}
	full := len(l.Tokens()) >= api.MaxTokens
	err := l.decide(ctx, func(r *round) error {
		if _, found := r.Tenant(grant.Tenant); !found && grant.Tenant != "" {
			return Invalid("%w; `pacer tenant create` makes one", NotFound("tenant", grant.Tenant))
		}
		if full {
			return Invalid("there are %d tokens, which is the limit", api.MaxTokens)
		}
		return r.propose(state.Command{AddToken: &token, Audit: Audit(ctx, "token.create", token.ID())})
	})
	shown := showToken(token)
	shown.Secret = secret
	return shown, err
}

// RevokeToken ends a token for good.
func (l *Leader) RevokeToken(ctx context.Context, id string) (shown api.Token, err error) {
	err = l.decide(ctx, func(r *round) error {
		for token := range r.Tokens(id) {
			if token.ID() != id {
				break
			}
			if shown = showToken(token); !token.RevokedAt.IsZero() {
				return nil
			}
			token.RevokedAt, shown.RevokedAt = r.at, r.at
			return r.propose(state.Command{AddToken: &token, Audit: Audit(ctx, "token.revoke", id)})
		}
		return NotFound("token", id)
	})
	return shown, err
}
