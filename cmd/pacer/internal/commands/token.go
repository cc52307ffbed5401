package commands

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
	"go.yaml.in/yaml/v4"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/remote"
)

const roles = "tenant|read-only|operator|join|join-host"

func (s *session) tokenCommand() *cli.Command {
	return &cli.Command{Name: "token", Usage: "make and revoke credentials", Subcommands: []*cli.Command{
		{
			Name: "create", Usage: "make a token, and print its secret this once",
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "role", Usage: "give it the role `" + roles + "`", Value: string(api.RoleTenant)},
				&cli.StringFlag{Name: "tenant", Usage: "hold it to the tenant `NAME`"},
				&cli.StringFlag{Name: "name", Usage: "show it as `NAME`, in the audit log too"},
				&cli.StringFlag{Name: "expires", Usage: "end it at `TIME`: 30d from now, or RFC 3339", DefaultText: "never"},
				&cli.StringFlag{Name: "client-file", Usage: "write it to a new `FILE` for $PACER_CONFIG, and do not print it"},
			},
			Action: ask(s, s.createToken, func(t api.Token) {
				s.Say("made token %s", t.ID)
				if t.Secret != "" {
					s.Line("%s", t.Secret)
				}
			}),
		},
		{
			Name: "list", Usage: "list tokens",
			Action: list(s, (*api.Client).Tokens, s.Tokens),
		},
		{
			Name: "revoke", Usage: "end a token for good", ArgsUsage: "ID",
			Action: ask(s, func(c *cli.Context, client *api.Client) (api.Token, error) {
				return client.RevokeToken(c.Context, c.Args().First())
			}, func(t api.Token) { s.Line("revoked token %s", t.ID) }),
		},
	}}
}

func (s *session) createToken(c *cli.Context, client *api.Client) (token api.Token, err error) {
	grant := api.Grant{Role: api.Role(strings.ToLower(c.String("role"))), Tenant: c.String("tenant"), Name: c.String("name")}
	if !slices.Contains(strings.Split(roles, "|"), string(grant.Role)) {
		return token, fmt.Errorf("--role: %q is not one of %s", grant.Role, roles)
	}
	if err := parsed(c, "expires", &grant.ExpiresAt, s.parseDeadline); err != nil {
		return token, err
	}
	if !c.IsSet("client-file") {
		return client.CreateToken(c.Context, grant)
	}
	if grant.Role == api.RoleJoin || grant.Role == api.RoleJoinHost {
		return token, errors.New("a join token is given to --join, and has no use for a --client-file")
	}
	config, err := api.LoadConfig(remote.ClientFile())
	if err != nil {
		return token, err
	}
	file, err := os.OpenFile(c.String("client-file"), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return token, err
	}
	token, err = client.CreateToken(c.Context, grant)
	if err != nil {
		return token, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	config.Token = token.Secret
	token.Secret = ""
	return token, errors.Join(yaml.NewEncoder(file).Encode(config), file.Close())
}
