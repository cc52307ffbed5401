package main

import (
	"cmp"
	"context"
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
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s: start Pacer with `sudo pacer dev`, or set PACER_CONFIG to a cluster's client.yaml", clientFile())
	}
	if err != nil {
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

// How long to go on calling a cluster that does not answer.
const (
	briefly = 3 * time.Second  // to start something
	longer  = 60 * time.Second // to follow a job through a server's restart
)

// patiently repeats a call while no server answers it.
func patiently[T any](ctx context.Context, patience time.Duration, call func() (T, error)) (T, error) {
	var giveUp <-chan time.Time
	for {
		value, err := call()
		if !errors.Is(err, api.ErrUnavailable) {
			return value, err
		}
		if giveUp == nil {
			giveUp = time.After(patience)
		}
		select {
		case <-ctx.Done():
			return value, ctx.Err()
		case <-giveUp:
			return value, err
		case <-time.After(200 * time.Millisecond):
		}
	}
}
