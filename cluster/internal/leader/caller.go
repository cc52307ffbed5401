package leader

import (
	"context"
	"fmt"
	"strings"

	"github.com/pacer-vm/pacer/api"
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

// CheckCaller fails if the caller's token has been revoked since its request was let in. Its
// tenant may have been removed, and the name given to another.
func CheckCaller(ctx context.Context, view state.View) error {
	if token, _ := view.Token(Caller(ctx).Hash); !token.RevokedAt.IsZero() {
		return ErrRevoked
	}
	return nil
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
