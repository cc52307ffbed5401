package scheduler

import (
	"fmt"
	"slices"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

func noSecret(name string) error {
	return fmt.Errorf("%w; `pacer secret set` sets one", reject.NotFound("secret", name))
}

// SecretsOf returns those that a task of a tenant's is to have, in order.
func SecretsOf(view *state.View, tenant string, refs []api.SecretRef) (secrets []state.Secret, _ error) {
	var size api.Bytes
	for _, ref := range refs {
		secret, found := view.Secret(tenant, ref.Name)
		if !found {
			return nil, reject.Invalid("%w", noSecret(ref.Name))
		}
		secrets, size = append(secrets, secret), size+secret.Size+api.Bytes(len(ref.Target()))
	}
	if size > api.MaxSecretBytes {
		return nil, reject.Invalid("its secrets together are longer than the limit of %s", api.MaxSecretBytes)
	}
	return secrets, nil
}

// SetSecret stores one whose value has been sealed.
type SetSecret state.Secret

func (e SetSecret) decide(s *step) (state.Secret, error) {
	secret := state.Secret(e)
	secret.SetAt = s.now
	if !s.Secrets.Has(secret.Key()) && len(slices.Collect(state.Of(&s.Secrets, e.Tenant))) >= api.MaxSecrets {
		return secret, reject.Invalid("there are %d secrets, which is the limit; remove one", api.MaxSecrets)
	}
	s.apply(secret)
	s.secretChanged(secret)
	audit(s, "secret.set", e.Name)
	return secret, nil
}

// RemoveSecret removes one of the caller's.
type RemoveSecret struct{ Name string }

func (e RemoveSecret) decide(s *step) (state.Secret, error) {
	secret, found := s.Secret(s.caller.Subject, e.Name)
	if !found {
		return secret, reject.NotFound("secret", e.Name)
	}
	s.apply(state.Delete{Table: state.Secrets, Key: secret.Key()})
	s.secretChanged(secret)
	audit(s, "secret.remove", e.Name)
	return secret, nil
}

func (s *step) secretChanged(secret state.Secret) {
	s.reviewSchedulesOf(secret.Tenant, func(spec api.JobSpec) bool {
		return slices.ContainsFunc(spec.Secrets, func(ref api.SecretRef) bool { return ref.Name == secret.Name })
	})
}
