// Package access says who is calling. It finds the token that a secret belongs to, and carries it with a request.
package access

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/auth"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// HostRole is that of a caller with a host's certificate. No token has it.
const HostRole api.Role = "agent"

// FindToken returns the token with a secret, if that is still good.
func FindToken(now time.Time, view *state.View, secret string) (state.Token, error) {
	token, known := view.Tokens.Find(auth.Hash(secret))
	switch {
	case !known:
		return token, errors.New("the token is missing, or is not this cluster's")
	case !token.RevokedAt.IsZero():
		return token, fmt.Errorf("token %s was revoked at %s", token.ID(), token.RevokedAt.Format(time.RFC3339))
	case !token.ExpiresAt.IsZero() && now.After(token.ExpiresAt):
		return token, fmt.Errorf("token %s expired at %s", token.ID(), token.ExpiresAt.Format(time.RFC3339))
	}
	return token, nil
}

type callerKey struct{}

// As returns the context of a request that came with a token.
func As(ctx context.Context, token state.Token) context.Context {
	return context.WithValue(ctx, callerKey{}, token)
}

// Caller returns the token that a request came with, or the zero value.
func Caller(ctx context.Context) state.Token {
	token, _ := ctx.Value(callerKey{}).(state.Token)
	return token
}
