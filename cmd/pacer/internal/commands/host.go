package commands

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
)

func (s *session) hostCommand() *cli.Command {
	onHost := func(call func(*api.Client, context.Context, api.HostID) (api.Host, error), plain func(api.Host)) cli.ActionFunc {
		return ask(s, func(c *cli.Context, client *api.Client) (api.Host, error) {
			return call(client, c.Context, api.HostID(c.Args().First()))
		}, plain)
	}
	return &cli.Command{Name: "host", Usage: "look at hosts, and take them in and out of service", Subcommands: []*cli.Command{
		{
			Name: "list", Usage: "list hosts, and what is reserved on them now",
			Action: list(s, (*api.Client).Hosts, s.Hosts),
		},
		{Name: "show", Usage: "show a host, by its ID or name", ArgsUsage: "HOST", Action: onHost((*api.Client).Host, s.Host)},
		{
			Name: "drain", Usage: "give a host no new work, and move what has not started", ArgsUsage: "HOST",
			Action: onHost((*api.Client).DrainHost, s.HostState),
		},
		{Name: "resume", Usage: "give a drained host work again", ArgsUsage: "HOST", Action: onHost((*api.Client).ResumeHost, s.HostState)},
		{
			Name: "remove", Usage: "take a host out of the cluster for good", ArgsUsage: "HOST",
			Flags: []cli.Flag{switchFlag("force", "even if it has jobs, which are then treated as lost")},
			Action: ask(s, func(c *cli.Context, client *api.Client) (api.Host, error) {
				return client.RemoveHost(c.Context, api.HostID(c.Args().First()), c.Bool("force"))
			}, s.HostState),
		},
	}}
}
