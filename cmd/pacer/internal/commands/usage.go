package commands

import (
	"encoding/csv"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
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
	err := parsed(c, "to", &to, parseDate)
	from := time.Date(to.Year(), to.Month(), 1, 0, 0, 0, 0, time.UTC)
	switch err := errors.Join(err, parsed(c, "from", &from, parseDate)); {
	case err != nil:
		return err
	case from.After(to):
		return errors.New("--from is after --to")
	case s.json && c.Bool("csv"):
		return errors.New("give --json or --csv, not both")
	}
	usage, err := api.Retry(c.Context, briefly, func() ([]api.TenantUsage, error) { return client.Usage(c.Context, from, to) })
	if err != nil {
		return err
	}
	rows := [][]string{{"TENANT", "JOBS", "ON TIME", "LATE", "FAILED", "CPU"}}
	if c.Bool("csv") {
		rows[0] = []string{"tenant", "jobs", "on_time", "late", "failed", "cpu_seconds", "removed_at"}
	}
	for _, u := range usage {
		row := []string{u.Tenant, strconv.Itoa(u.Jobs), strconv.Itoa(u.OnTime), strconv.Itoa(u.Late), strconv.Itoa(u.Failed)}
		var removed string
		if !u.RemovedAt.IsZero() {
			removed = u.RemovedAt.Format(time.RFC3339)
		}
		switch {
		case c.Bool("csv"): // a tenant's name begins with a letter or a digit, so no spreadsheet runs it
			row = append(row, strconv.FormatFloat(float64(u.CPUTime), 'f', 2, 64), removed)
		case removed != "":
			row = append(row, u.CPUTime.String(), "removed "+removed)
		default:
			row = append(row, u.CPUTime.String())
		}
		rows = append(rows, row)
	}
	if c.Bool("csv") {
		return csv.NewWriter(s.stdout).WriteAll(rows)
	}
	return answer(s.console, usage, func() {
		s.say("from %s to %s", from.Format(time.DateOnly), to.Format(time.DateOnly))
		s.table(rows)
	})
}
