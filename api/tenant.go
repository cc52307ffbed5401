package api

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"time"
)

// DefaultTenant owns what an operator submits. It always exists.
const DefaultTenant = "default"

// Limits of a cluster.
const (
	MaxTenants = 10_000
	MaxTokens  = 100_000
)

// Share is an amount of what tenants have quotas on. In a quota, zero is no limit.
type Share struct {
	Work   CPUTime `json:"work_seconds" required:"false" minimum:"0" doc:"Reserved by unfinished jobs and leases."`
	Memory Bytes   `json:"memory_bytes" required:"false" minimum:"0" doc:"Of unfinished jobs that have a deadline, and of leases."`
	Queued int     `json:"queued_jobs" required:"false" minimum:"0"`
}

// Tenant owns jobs, leases, images and blobs, and sees no other's.
type Tenant struct {
	Name  string `json:"name"`
	Quota Share  `json:"quota" required:"false"`
	Used  Share  `json:"used,omitzero" required:"false" readOnly:"true"`
}

var tenantName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,62}$`)

// ValidateTenantName says why a tenant cannot have this name, if it cannot.
func ValidateTenantName(name string) error {
	if !tenantName.MatchString(name) {
		return fmt.Errorf("%.70q is not a tenant's name: use up to 63 small letters, digits and . _ -, such as weather", name)
	}
	return nil
}

// Role is what a token may do.
type Role string

// The roles.
const (
	RoleOperator Role = "operator"  // everything, to every tenant
	RoleTenant   Role = "tenant"    // read and change what is its tenant's
	RoleReadOnly Role = "read-only" // read what is its tenant's, or with no tenant everyone's
	RoleJoin     Role = "join"      // add servers and hosts; a server can do everything
	RoleJoinHost Role = "join-host" // add hosts
)

// Grant is what a token is asked for with.
type Grant struct {
	Role      Role      `json:"role" enum:"operator,tenant,read-only,join,join-host"`
	Tenant    string    `json:"tenant,omitempty"`
	Name      string    `json:"name,omitempty" maxLength:"255" doc:"Who or what it is for. The audit log shows it."`
	ExpiresAt time.Time `json:"expires_at,omitzero" required:"false" doc:"Never by default."`
}

// Token is a credential. The cluster keeps only a hash of its secret.
type Token struct {
	ID string `json:"id"`
	Grant
	CreatedAt time.Time `json:"created_at,omitzero" required:"false"`
	RevokedAt time.Time `json:"revoked_at,omitzero" required:"false"`
	Secret    string    `json:"secret,omitempty" doc:"Given only once, when the token is made."`
}

// AuditEntry says who changed what.
type AuditEntry struct {
	ID     string    `json:"id,omitempty"`
	At     time.Time `json:"at,omitzero" required:"false"`
	Token  string    `json:"token" doc:"The ID of the token, server or host that asked."`
	Who    string    `json:"who,omitempty" doc:"That token's name and role."`
	Action string    `json:"action"`
	Target string    `json:"target,omitempty"`
}

// Tenants returns the tenants that the caller may see.
func (c *Client) Tenants(ctx context.Context) ([]Tenant, error) {
	return Call[[]Tenant](ctx, c, get("/v1/tenants"))
}

// SetTenant makes a tenant, or replaces its quota.
func (c *Client) SetTenant(ctx context.Context, name string, quota Share) (Tenant, error) {
	return Post[Tenant](ctx, c, "/v1/tenants", nil, Tenant{Name: name, Quota: quota})
}

// RemoveTenant removes a tenant that has nothing unfinished, with all that is its.
func (c *Client) RemoveTenant(ctx context.Context, name string) (Tenant, error) {
	return Call[Tenant](ctx, c, Request{Method: http.MethodDelete, Path: itemPath("tenants", name)})
}

// CreateToken makes a token. Repeating the call makes another.
func (c *Client) CreateToken(ctx context.Context, grant Grant) (Token, error) {
	return Post[Token](ctx, c, "/v1/tokens", nil, grant)
}

// Tokens returns every token, without its secret.
func (c *Client) Tokens(ctx context.Context) ([]Token, error) {
	return Call[[]Token](ctx, c, get("/v1/tokens"))
}

// RevokeToken ends a token for good.
func (c *Client) RevokeToken(ctx context.Context, id string) (Token, error) {
	return Call[Token](ctx, c, Request{Method: http.MethodDelete, Path: itemPath("tokens", id)})
}

// Audit returns the entries of the audit log since a time, oldest first.
func (c *Client) Audit(ctx context.Context, since time.Time) ([]AuditEntry, error) {
	entries := []AuditEntry{}
	for after := AuditID(since, 0); ; after = entries[len(entries)-1].ID {
		page, err := Call[[]AuditEntry](ctx, c, get("/v1/audit?after="+url.QueryEscape(after)))
		if entries = append(entries, page...); err != nil || len(page) == 0 {
			return entries, err
		}
	}
}

// AuditID is the ID of the entry for an index of the log. IDs sort by time.
func AuditID(at time.Time, index uint64) string {
	return fmt.Sprintf("%s-%012d", at.UTC().Format("20060102T150405.000000Z"), index)
}
