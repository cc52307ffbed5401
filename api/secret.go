package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/internal/rest"
)

// Limits of secrets.
const (
	MaxSecrets     = 1000     // for each tenant
	MaxSecretBytes = 32 * KiB // of one, and of all that one task has, with their variables' names
)

// SecretRef gives a job's program a secret, in its environment.
type SecretRef struct {
	Name     string `json:"name"`
	Variable string `json:"variable,omitempty" doc:"Its name by default."`
}

// Target is the variable that is set.
func (r SecretRef) Target() string { return cmp.Or(r.Variable, r.Name) }

// Secret is all that is ever shown of one.
type Secret struct {
	Name   string    `json:"name"`
	Tenant string    `json:"tenant"`
	SetAt  time.Time `json:"set_at"`
}

// SecretValue sets a secret.
type SecretValue struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Validate says what is wrong with v, and never quotes its value.
func (v SecretValue) Validate() error {
	switch {
	case v.Value == "":
		return errors.New("the secret's value is empty")
	case Bytes(len(v.Value)) > MaxSecretBytes:
		return fmt.Errorf("the secret's value is longer than the limit of %s", MaxSecretBytes)
	case !isText(v.Value):
		return errors.New("a secret's value must be UTF-8 text without NUL; encode it, as with base64")
	}
	return ValidateName("secret", v.Name)
}

func (s JobSpec) validateSecrets() error {
	seen := map[string]bool{}
	for _, r := range s.Secrets {
		variable := r.Target()
		_, inEnv := s.Env[variable]
		switch err := ValidateName("secret", r.Name); {
		case err != nil:
			return err
		case strings.Contains(variable, "=") || !isText(variable) || len(variable) > MaxNameBytes:
			return fmt.Errorf("what secret %s is to set is not the name of an environment variable", r.Name)
		case inEnv || seen[variable]:
			return fmt.Errorf("secret %s would set a variable that is set already; keep one", r.Name)
		}
		seen[variable] = true
	}
	return nil
}

// SetSecret sets or replaces one. A guest that has started keeps the value that it had.
func (c *Client) SetSecret(ctx context.Context, name, value string) (Secret, error) {
	return rest.Post[Secret](ctx, c.rest, "/v1/secrets", nil, SecretValue{name, value})
}

// Secrets returns their names.
func (c *Client) Secrets(ctx context.Context) ([]Secret, error) {
	return rest.Call[[]Secret](ctx, c.rest, rest.Get("/v1/secrets"))
}

// RemoveSecret removes one. A job that needs it and has yet to start then fails.
func (c *Client) RemoveSecret(ctx context.Context, name string) (Secret, error) {
	return rest.Call[Secret](ctx, c.rest, rest.Request{Method: http.MethodDelete, Path: itemPath("secrets", name)})
}
