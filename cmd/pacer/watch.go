package main

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/pacer-vm/pacer/api"
)

func (s *session) topCommand() *cli.Command {
	return &cli.Command{
		Name: "top", Usage: "watch jobs, those at risk first", Action: connected(s.top),
		Description: "On a terminal it redraws every second, until Ctrl-C. Otherwise it prints once.",
	}
}

func (s *session) top(c *cli.Context, client *api.Client) error {
	const header, piped = 4, 50 // lines; jobs
	if s.json || width(s.stdout) == 0 {
		o, hosts, err := look(c, client, piped)
		if err != nil {
			return err
		}
		return answer(s.console, o, func() { s.drawTop(o, hosts) })
	}
	fmt.Fprint(s.stdout, "\x1b[?1049h\x1b[?25l\x1b[?7l") // another screen, no cursor, no wrapping
	defer fmt.Fprint(s.stdout, "\x1b[?7h\x1b[?25h\x1b[?1049l")
	for {
		_, lines, _ := term.GetSize(int(s.stdout.(*os.File).Fd())) // width has found it to be a terminal
		var frame bytes.Buffer
		page := &session{s.began, newConsole(&frame, &frame)}
		switch o, hosts, err := look(c, client, min(500, max(1, cmp.Or(lines, 24)-header-1))); {
		case c.Err() != nil:
			return nil
		case errors.Is(err, api.ErrUnavailable):
			page.line("%v", err)
		case err != nil:
			return err
		default:
			page.drawTop(o, hosts)
		}
		fmt.Fprint(s.stdout, "\x1b[H", strings.ReplaceAll(frame.String(), "\n", "\x1b[K\n"), "\x1b[J")
		select {
		case <-c.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
}

func look(c *cli.Context, client *api.Client, jobs int) (api.Overview, []api.Host, error) {
	o, err := api.Retry(c.Context, briefly, func() (api.Overview, error) { return client.Overview(c.Context, jobs) })
	if err != nil {
		return o, nil, err
	}
	hosts, err := client.Hosts(c.Context)
	return o, hosts, err
}

func (s *session) drawTop(o api.Overview, hosts []api.Host) {
	var ready int
	var reserved, capacity api.Rate
	for _, h := range hosts {
		if h.State == api.HostReady {
			ready, reserved, capacity = ready+1, reserved+h.Reserved, capacity+h.Capacity
		}
	}
	now := time.Now()
	s.line("jobs:  %d at risk, %d running, %d queued, %d ended (%d late)", o.AtRisk, o.Running, o.Queued, o.Ended, o.Late)
	s.line("hosts: %d of %d ready; %.2f of %s reserved\n", ready, len(hosts), float64(reserved), capacity)
	rows := [][]string{{"ID", "STATE", "PROGRESS", "CPUS", "ENDS", "DEADLINE", "JOB", "WHY"}}
	for _, job := range o.Jobs {
		rows = append(rows, []string{
			string(job.ID), job.Standing(), bar(job.Progress), fmt.Sprintf("%.2f", float64(job.Rate)), shortTime(cmp.Or(job.FinishedAt, job.ExpectedFinish), now),
			shortTime(job.Deadline, now), job.Title(), cmp.Or(job.Cause, &api.Cause{}).Detail,
		})
	}
	s.table(rows)
}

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
		rows[0] = []string{"tenant", "jobs", "on_time", "late", "failed", "cpu_seconds"}
	}
	for _, u := range usage {
		cpu := u.CPUTime.String()
		if c.Bool("csv") { // a tenant's name begins with a letter or a digit, so no spreadsheet runs it
			cpu = strconv.FormatFloat(float64(u.CPUTime), 'f', 2, 64)
		}
		rows = append(rows, []string{u.Tenant, strconv.Itoa(u.Jobs), strconv.Itoa(u.OnTime), strconv.Itoa(u.Late), strconv.Itoa(u.Failed), cpu})
	}
	if c.Bool("csv") {
		return csv.NewWriter(s.stdout).WriteAll(rows)
	}
	return answer(s.console, usage, func() {
		s.say("from %s to %s", from.Format(time.DateOnly), to.Format(time.DateOnly))
		s.table(rows)
	})
}
