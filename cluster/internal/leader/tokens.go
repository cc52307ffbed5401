package leader

import (
	"context"
	"slices"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/auth"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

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
