package commands

import (
	"fmt"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/jobfile"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/remote"
)

func (s *session) dataCommand() *cli.Command {
	return &cli.Command{Name: "data", Usage: "keep directories in the cluster, for jobs to read", Subcommands: []*cli.Command{
		{
			Name: "push", Usage: "store a directory as a new version of a data set", ArgsUsage: "NAME PATH", Action: connected(s.pushData),
			Description: "It sends only what the cluster does not have. A job reads it with --data NAME.",
		},
		{Name: "list", Usage: "list the current version of each data set", Action: list(s, (*api.Client).DataSets, s.DataSets)},
		{Name: "remove", Usage: "remove a data set; jobs that have it keep it", ArgsUsage: "NAME", Action: askByName(s, (*api.Client).RemoveData,
			func(d api.DataSet) { s.Line("removed %s", d.Name) },
		)},
	}}
}

// Pushed is what data push prints.
type Pushed struct {
	api.DataSet
	Sent api.Bytes `json:"sent_bytes"`
}

func (s *session) pushData(c *cli.Context, client *api.Client) error {
	sources, skipped, err := jobfile.DataSources(c.Args().Get(1))
	if err != nil {
		return err
	}
	if len(sources) == 0 { // most likely a mount that has failed, and tonight's job would read nothing
		return fmt.Errorf("there are no files in %s", c.Args().Get(1))
	}
	for _, message := range skipped {
		s.Say("%s", message)
	}
	push, sent, err := s.mover(client).UploadData(c.Context, c.Args().First(), sources)
	if err != nil {
		return err
	}
	d, err := remote.Retry(c.Context, func() (api.DataSet, error) { return client.PushData(c.Context, push) })
	if err != nil {
		return err
	}
	return s.Answer(Pushed{d, sent}, func() {
		s.Line("%s is at version %d: %s of %s; sent %s", d.Name, d.Version, english.Plural(d.Files, "file", ""), d.Size, sent)
	})
}
