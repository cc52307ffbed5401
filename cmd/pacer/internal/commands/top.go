package commands

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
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
