package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
)

func (s *session) tenantCommand() *cli.Command {
	quota := func() []cli.Flag {
		return []cli.Flag{
			&cli.StringFlag{Name: "work", Usage: "let it have up to this `DURATION` of CPU time reserved, or none for no limit"},
			&cli.StringFlag{Name: "memory", Usage: "let it have up to this `SIZE` of memory reserved, or none"},
			&cli.StringFlag{Name: "queued", Usage: "let it have up to `N` jobs queued, or none"},
		}
	}
	set := func(exists bool) cli.ActionFunc {
		return ask(s, func(c *cli.Context, client *api.Client) (api.Tenant, error) { return setTenant(c, client, exists) },
			func(t api.Tenant) { s.listTenants([]api.Tenant{t}) })
	}
	return &cli.Command{Name: "tenant", Usage: "manage tenants and their quotas", Subcommands: []*cli.Command{
		{Name: "create", Usage: "make a tenant", ArgsUsage: "NAME", Flags: quota(), Action: set(false)},
		{Name: "set", Usage: "change a tenant's quotas", ArgsUsage: "NAME", Flags: quota(), Action: set(true)},
		{
			Name: "list", Usage: "list tenants, and what they use of their quotas",
			Action: ask(s, func(c *cli.Context, client *api.Client) ([]api.Tenant, error) { return client.Tenants(c.Context) }, s.listTenants),
		},
		s.usageCommand(),
		{
			Name: "remove", Usage: "remove a tenant with its jobs, images and files, and revoke its tokens", ArgsUsage: "NAME",
			Action: ask(s, func(c *cli.Context, client *api.Client) (api.Tenant, error) {
				return client.RemoveTenant(c.Context, c.Args().First())
			}, func(t api.Tenant) { s.line("removed tenant %s", t.Name) }),
		},
	}}
}

func setTenant(c *cli.Context, client *api.Client, shouldExist bool) (tenant api.Tenant, err error) {
	name := c.Args().First()
	all, err := client.Tenants(c.Context)
	i := slices.IndexFunc(all, func(t api.Tenant) bool { return t.Name == name })
	switch {
	case err != nil:
		return tenant, err
	case i < 0 && shouldExist:
		return tenant, fmt.Errorf("there is no tenant %q; `pacer tenant create` makes one", name)
	case i >= 0 && !shouldExist:
		return tenant, fmt.Errorf("there is a tenant %s already; `pacer tenant set` changes its quotas", name)
	case i >= 0:
		tenant = all[i]
	}
	if err := errors.Join(
		parsed(c, "work", &tenant.Quota.Work, limit(parseWork)),
		parsed(c, "memory", &tenant.Quota.Memory, limit(api.ParseBytes)),
		parsed(c, "queued", &tenant.Quota.Queued, limit(parseWhole)),
	); err != nil {
		return tenant, err
	}
	return client.SetTenant(c.Context, name, tenant.Quota)
}

// limit reads a quota, which is stored as zero if there is none.
func limit[T api.CPUTime | api.Bytes | int](parse func(string) (T, error)) func(string) (T, error) {
	return func(text string) (T, error) {
		if strings.EqualFold(text, "none") {
			return 0, nil
		}
		value, err := parse(text)
		if err == nil && value <= 0 {
			err = errors.New("it must be above 0; write none for no limit")
		}
		return value, err
	}
}

func usedOf[T api.CPUTime | api.Bytes | int](used, quota T) string {
	if quota == 0 {
		return fmt.Sprint(used)
	}
	return fmt.Sprintf("%v of %v", used, quota)
}

func (s *session) listTenants(tenants []api.Tenant) {
	rows := [][]string{{"NAME", "WORK RESERVED", "MEMORY RESERVED", "QUEUED"}}
	for _, t := range tenants {
		rows = append(rows, []string{t.Name, usedOf(t.Used.Work, t.Quota.Work), usedOf(t.Used.Memory, t.Quota.Memory), usedOf(t.Used.Queued, t.Quota.Queued)})
	}
	s.table(rows)
}

func (s *session) tokenCommand() *cli.Command {
	return &cli.Command{Name: "token", Usage: "make and revoke credentials", Subcommands: []*cli.Command{
		{
			Name: "create", Usage: "make a token, and print its secret this once",
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "role", Usage: "give it `ROLE`: tenant, read-only, operator, join or join-host", Value: string(api.RoleTenant)},
				&cli.StringFlag{Name: "tenant", Usage: "hold it to the tenant `NAME`"},
				&cli.StringFlag{Name: "name", Usage: "show it as `NAME`, in the audit log too"},
				&cli.StringFlag{Name: "expires", Usage: "end it at `TIME`: 30d from now, or RFC 3339", DefaultText: "never"},
				&cli.StringFlag{Name: "client-file", Usage: "write it to a new `FILE` for $PACER_CONFIG, and do not print it"},
			},
			Action: ask(s, s.createToken, func(t api.Token) {
				if s.say("made token %s", t.ID); t.Secret != "" {
					s.line("%s", t.Secret)
				}
			}),
		},
		{
			Name: "list", Usage: "list tokens",
			Action: ask(s, func(c *cli.Context, client *api.Client) ([]api.Token, error) { return client.Tokens(c.Context) }, s.listTokens),
		},
		{
			Name: "revoke", Usage: "end a token for good", ArgsUsage: "ID",
			Action: ask(s, func(c *cli.Context, client *api.Client) (api.Token, error) {
				return client.RevokeToken(c.Context, c.Args().First())
			}, func(t api.Token) { s.line("revoked token %s", t.ID) }),
		},
	}}
}

func (s *session) createToken(c *cli.Context, client *api.Client) (token api.Token, err error) {
	grant := api.Grant{Role: api.Role(strings.ToLower(c.String("role"))), Tenant: c.String("tenant"), Name: c.String("name")}
	if err := parsed(c, "expires", &grant.ExpiresAt, s.parseDeadline); err != nil {
		return token, err
	}
	if !c.IsSet("client-file") {
		return client.CreateToken(c.Context, grant)
	}
	if grant.Role == api.RoleJoin || grant.Role == api.RoleJoinHost {
		return token, errors.New("a join token is given to --join, and has no use for a --client-file")
	}
	config, err := api.LoadConfig(clientFile())
	if err != nil {
		return token, err
	}
	file, err := os.OpenFile(c.String("client-file"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return token, err
	}
	if token, err = client.CreateToken(c.Context, grant); err != nil {
		return token, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	config.Token, token.Secret = token.Secret, ""
	return token, errors.Join(yaml.NewEncoder(file).Encode(config), file.Close())
}

func (s *session) listTokens(tokens []api.Token) {
	rows, now := [][]string{{"ID", "ROLE", "TENANT", "STATE", "NAME"}}, time.Now()
	for _, t := range tokens {
		state := "good"
		switch {
		case !t.RevokedAt.IsZero():
			state = "revoked"
		case t.ExpiresAt.After(now):
			state = "good until " + shortTime(&t.ExpiresAt, now)
		case !t.ExpiresAt.IsZero():
			state = "expired"
		}
		rows = append(rows, []string{t.ID, string(t.Role), cmp.Or(t.Tenant, "-"), state, t.Name})
	}
	s.table(rows)
}

func (s *session) auditCommand() *cli.Command {
	return &cli.Command{
		Name: "audit", Usage: "list who changed what",
		Flags: []cli.Flag{&cli.StringFlag{Name: "last", Usage: "go back this `DURATION`", DefaultText: "all that is kept"}},
		Action: ask(s, func(c *cli.Context, client *api.Client) ([]api.AuditEntry, error) {
			back := time.Since(time.Unix(0, 0))
			if err := parsed(c, "last", &back, api.ParseDuration); err != nil {
				return nil, err
			}
			return client.Audit(c.Context, time.Now().Add(-back))
		}, func(entries []api.AuditEntry) {
			rows := [][]string{{"TIME", "TOKEN", "WHO", "ACTION", "TARGET"}}
			for _, e := range entries {
				rows = append(rows, []string{e.At.Local().Format(time.DateTime), e.Token, e.Who, e.Action, e.Target})
			}
			s.table(rows)
		}),
	}
}
