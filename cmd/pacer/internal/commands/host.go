package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/remote"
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
			Name: "drain", Usage: "give a host no new work, and move its jobs and leases to other hosts, alive", ArgsUsage: "HOST",
			Description: "What no other host can take stays until one can, or until it ends. `pacer host show` says why.",
			Flags: []cli.Flag{
				switchFlag("wait", "show its progress until the host is empty"),
				&cli.StringFlag{Name: "at", Usage: "book a maintenance window from `TIME`: 2h from now, 22:00 or RFC 3339", DefaultText: "now"},
				&cli.StringFlag{Name: "for", Usage: "give the host work again after this `DURATION`, and promise nothing across that time"},
			},
			Action: connected(s.drainHost),
		},
		{Name: "resume", Usage: "give a drained host work again, and call off its maintenance window", ArgsUsage: "HOST", Action: onHost((*api.Client).ResumeHost, s.HostState)},
		{
			Name: "remove", Usage: "take a host out of the cluster for good", ArgsUsage: "HOST",
			Flags: []cli.Flag{switchFlag("force", "even if it has jobs, which are then treated as lost")},
			Action: ask(s, func(c *cli.Context, client *api.Client) (api.Host, error) {
				return client.RemoveHost(c.Context, api.HostID(c.Args().First()), c.Bool("force"))
			}, s.HostState),
		},
	}}
}

func (s *session) drainHost(c *cli.Context, client *api.Client) error {
	window, err := s.readWindow(c)
	if err != nil {
		return err
	}
	host, err := remote.Retry(c.Context, func() (api.Host, error) {
		if window.IsZero() {
			return client.DrainHost(c.Context, api.HostID(c.Args().First()))
		}
		return client.BookMaintenance(c.Context, api.HostID(c.Args().First()), window)
	})
	if err == nil && c.Bool("wait") {
		host, err = s.awaitEmpty(c.Context, client, host.ID)
	}
	if err != nil {
		return err
	}
	return s.Answer(host, func() { s.HostState(host) })
}

// readWindow returns the zero one if none is asked for.
func (s *session) readWindow(c *cli.Context) (api.Maintenance, error) {
	from, length := s.began, time.Duration(0)
	err := errors.Join(parsed(c, "at", &from, s.parseStart), parsed(c, "for", &length, atLeast(time.Second)))
	switch {
	case err != nil || !c.IsSet("at") && !c.IsSet("for"):
		return api.Maintenance{}, err
	case length == 0:
		return api.Maintenance{}, errors.New("--at needs --for, such as --for 2h")
	}
	from = cmp.Or(from, s.began)
	return api.Maintenance{From: from, Until: from.Add(length)}, nil
}

// awaitEmpty follows a draining host until it has no jobs.
func (s *session) awaitEmpty(ctx context.Context, client *api.Client, id api.HostID) (last api.Host, _ error) {
	defer s.ClearStatus()
	for ; ; time.Sleep(pollInterval) {
		host, err := api.Retry(ctx, remote.LongRetryWindow, func() (api.Host, error) { return client.Host(ctx, id) })
		if err != nil {
			return last, err
		}
		s.DrainChanges(last, host)
		last = host
		switch {
		case host.State == api.HostReady && !host.Maintenance.IsZero(): // its window has yet to open
		case host.State == api.HostReady:
			return host, fmt.Errorf("host %s has been resumed", id)
		case host.Jobs == 0:
			return host, nil
		}
	}
}
