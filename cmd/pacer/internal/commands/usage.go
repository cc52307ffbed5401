package commands

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/remote"
)

func (s *session) usageCommand() *cli.Command {
	return &cli.Command{
		Name: "usage", Usage: "add up each tenant's jobs and CPU time", Action: connected(s.usage),
		Description: "A job counts on the day that it ends, in UTC. 400 days are kept.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "from", Usage: "start on `DATE`, such as 2030-01-01", DefaultText: "the first of this month"},
			&cli.StringFlag{Name: "to", Usage: "end with `DATE`", DefaultText: "today"},
			switchFlag("csv", "print CSV"),
		},
	}
}

func parseDate(text string) (time.Time, error) {
	date, err := time.Parse(time.DateOnly, strings.TrimSpace(text))
	if err != nil {
		return date, fmt.Errorf("%q is not a date such as 2030-01-31", text)
	}
	return date, nil
}

func (s *session) usage(c *cli.Context, client *api.Client) error {
	to := s.began.UTC()
	toErr := parsed(c, "to", &to, parseDate)
	from := time.Date(to.Year(), to.Month(), 1, 0, 0, 0, 0, time.UTC)
	if err := errors.Join(toErr, parsed(c, "from", &from, parseDate)); err != nil {
		return err
	}
	switch {
	case from.After(to):
		return errors.New("--from is after --to")
	case s.JSON && c.Bool("csv"):
		return errors.New("give --json or --csv, not both")
	}
	usage, err := remote.Retry(c.Context, func() ([]api.TenantUsage, error) { return client.Usage(c.Context, from, to) })
	if err != nil {
		return err
	}
	if c.Bool("csv") {
		return s.UsageCSV(usage)
	}
	return s.Answer(usage, func() {
		s.Say("from %s to %s", from.Format(time.DateOnly), to.Format(time.DateOnly))
		s.Usage(usage)
	})
}
