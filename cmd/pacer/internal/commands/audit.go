package commands

import (
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
)

func (s *session) auditCommand() *cli.Command {
	return &cli.Command{
		Name: "audit", Usage: "list who changed what",
		Flags: []cli.Flag{&cli.StringFlag{Name: "last", Usage: "go back this `DURATION`", DefaultText: "all that is kept"}},
		Action: ask(s, func(c *cli.Context, client *api.Client) ([]api.AuditEntry, error) {
			back := time.Since(time.Unix(0, 0))
			if err := parsed(c, "last", &back, api.ParseDuration); err != nil {
				return nil, err
			}
			return client.Audit(c.Context, time.Now().Add(-back))
		}, s.Audit),
	}
}
