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
	"github.com/pacer-vm/pacer/cmd/pacer/internal/remote"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/render"
)

func (s *session) topCommand() *cli.Command {
	return &cli.Command{
		Name: "top", Usage: "watch jobs, those at risk first", Action: connected(s.top),
		Description: "On a terminal it redraws every second, until Ctrl-C. Otherwise it prints once.",
	}
}

func (s *session) top(c *cli.Context, client *api.Client) error {
	const (
		headerLines = 4
		jobsIfPiped = 50
	)
	if s.JSON || render.TerminalWidth(s.Stdout) == 0 {
		o, hosts, err := fetchOverview(c, client, jobsIfPiped)
		if err != nil {
			return err
		}
		return s.Answer(o, func() { s.Overview(o, hosts) })
	}
	fmt.Fprint(s.Stdout, "\x1b[?1049h\x1b[?25l\x1b[?7l") // another screen, no cursor, no wrapping
	defer fmt.Fprint(s.Stdout, "\x1b[?7h\x1b[?25h\x1b[?1049l")
	for {
		_, lines, _ := term.GetSize(int(s.Stdout.(*os.File).Fd())) // TerminalWidth has found it to be a terminal
		var frame bytes.Buffer
		page := &render.Console{Stdout: &frame, Stderr: &frame}
		o, hosts, err := fetchOverview(c, client, min(500, max(1, cmp.Or(lines, 24)-headerLines-1)))
		switch {
		case c.Err() != nil:
			return nil
		case errors.Is(err, api.ErrUnavailable):
			page.Line("%v", err)
		case err != nil:
			return err
		default:
			page.Overview(o, hosts)
		}
		fmt.Fprint(s.Stdout, "\x1b[H", strings.ReplaceAll(frame.String(), "\n", "\x1b[K\n"), "\x1b[J")
		select {
		case <-c.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
}

func fetchOverview(c *cli.Context, client *api.Client, jobs int) (api.Overview, []api.Host, error) {
	o, err := remote.Retry(c.Context, func() (api.Overview, error) { return client.Overview(c.Context, jobs) })
	if err != nil {
		return o, nil, err
	}
	hosts, err := client.Hosts(c.Context)
	return o, hosts, err
}
