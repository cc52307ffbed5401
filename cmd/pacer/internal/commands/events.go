package commands

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
)

func (s *session) eventsCommand() *cli.Command {
	return &cli.Command{
		Name: "events", Usage: "list when jobs came to be at risk, late or finished", Action: connected(s.events),
		Flags: []cli.Flag{
			&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "go on until Ctrl-C", DisableDefaultText: true},
			&cli.StringFlag{Name: "after", Usage: "start after the event `ID`", DefaultText: "with the oldest that is kept"},
		},
	}
}

func (s *session) events(c *cli.Context, client *api.Client) error {
	if s.json && c.Bool("follow") {
		return errors.New("--json prints one value, so it cannot follow; call again with --after, or use GET /v1/events")
	}
	all, patience := []api.Event{}, time.Duration(0)
	if c.Bool("follow") {
		patience = api.MaxWait
	}
	for after := c.String("after"); ; {
		page, err := api.Retry(c.Context, max(briefly, 2*patience), func() (api.EventPage, error) { return client.Events(c.Context, after, patience) })
		if err != nil {
			return err
		}
		if after = page.Next; len(page.Events) == 0 && patience == 0 {
			return answer(s.console, all, nil)
		}
		if s.json {
			all = append(all, page.Events...)
			continue
		}
		for _, e := range page.Events {
			s.line("%s", strings.TrimSpace(fmt.Sprintf("%s  %s  %s  %-8s  %s", e.ID, e.At.Local().Format(time.DateTime), e.Job, e.Kind, e.Detail)))
		}
	}
}
