package commands

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/remote"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/transfer"
)

// connected is the action of a command that needs a cluster.
func connected(action func(*cli.Context, *api.Client) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		client, err := remote.Connect()
		if err != nil {
			return err
		}
		defer client.Close()
		return action(c, client)
	}
}

// ask is the action of a command that makes one call, and prints its answer.
func ask[T any](s *session, call func(*cli.Context, *api.Client) (T, error), plain func(T)) cli.ActionFunc {
	return connected(func(c *cli.Context, client *api.Client) error {
		value, err := remote.Retry(c.Context, func() (T, error) { return call(c, client) })
		if err != nil {
			return err
		}
		return s.Answer(value, func() { plain(value) })
	})
}

// askByName is ask for a call that takes the command's one argument.
func askByName[T any](s *session, call func(*api.Client, context.Context, string) (T, error), plain func(T)) cli.ActionFunc {
	return ask(s, func(c *cli.Context, client *api.Client) (T, error) { return call(client, c.Context, c.Args().First()) }, plain)
}

// list is ask for a call that takes no arguments.
func list[T any](s *session, call func(*api.Client, context.Context) (T, error), plain func(T)) cli.ActionFunc {
	return ask(s, func(c *cli.Context, client *api.Client) (T, error) { return call(client, c.Context) }, plain)
}

func (s *session) mover(client *api.Client) transfer.Mover {
	return transfer.Mover{Client: client, Console: s.console}
}
