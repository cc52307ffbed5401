package commands

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
)

const defaultDataDir = "/var/lib/pacer"

func clientFile() string {
	return cmp.Or(os.Getenv("PACER_CONFIG"), filepath.Join(defaultDataDir, "client.yaml"))
}

func connect() (*api.Client, error) {
	config, err := api.LoadConfig(clientFile())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("there is no %s: start Pacer with `sudo pacer dev`, or set PACER_CONFIG to a cluster's client.yaml", clientFile())
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("you may not read %s: use sudo, or set PACER_CONFIG to a client file from your operator", clientFile())
	case err != nil:
		return nil, err
	}
	return api.NewClient(config)
}

// connected is the action of a command that needs a cluster.
func connected(action func(*cli.Context, *api.Client) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		client, err := connect()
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
		value, err := api.Retry(c.Context, briefly, func() (T, error) { return call(c, client) })
		if err != nil {
			return err
		}
		return answer(s.console, value, func() { plain(value) })
	})
}

// How long to go on calling a cluster that does not answer.
const (
	briefly = 5 * time.Second  // to start something; it outlasts an election
	longer  = 60 * time.Second // to follow a job through a server's restart
)
