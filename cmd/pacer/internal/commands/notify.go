package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
)

func (s *session) notifyCommand() *cli.Command {
	return &cli.Command{Name: "notify", Usage: "look after the notifications that --notify asks for", Subcommands: []*cli.Command{
		{Name: "key", Usage: "print the key that your notifications to a URL are signed with", ArgsUsage: "URL", Action: askByName(s, (*api.Client).SigningKey,
			func(key api.SigningKey) { s.Line("%s", key.Key) },
		)},
		{Name: "list", Usage: "list those that have yet to be taken, and why", Action: list(s, (*api.Client).Deliveries, s.Deliveries)},
	}}
}
