package commands

import (
	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/cmd/pacer/internal/doctor"
)

func (s *session) doctorCommand() *cli.Command {
	return &cli.Command{
		Name: "doctor", Usage: "check that this machine can run guests, and say how to mend it",
		Description: "Exits 125 if something is missing.", Action: s.doctor,
	}
}

func (s *session) doctor(c *cli.Context) error {
	report := doctor.Examine(c.Context)
	if err := s.Answer(report, func() { s.Table(report.Rows()) }); err != nil {
		return err
	}
	if !report.OK {
		return exitCode(exitError)
	}
	return nil
}
