package commands

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/google/renameio/v2"
	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster"
)

func (s *session) clusterCommand() *cli.Command {
	return &cli.Command{Name: "cluster", Usage: "look after the servers", Subcommands: []*cli.Command{
		{
			Name: "status", Usage: "list the servers; it works with no leader",
			Flags: []cli.Flag{switchFlag("digests", "have each hash its state; at the same index they must agree")},
			Action: ask(s, func(c *cli.Context, client *api.Client) (api.Cluster, error) {
				return client.Cluster(c.Context, c.Bool("digests"))
			}, s.showCluster),
		},
		{
			Name: "remove", Usage: "take a server out of the cluster, by its ID or address", ArgsUsage: "SERVER",
			Action: ask(s, func(c *cli.Context, client *api.Client) (api.Server, error) {
				return client.RemoveServer(c.Context, c.Args().First())
			}, func(server api.Server) { s.line("removed server %s at %s", server.ID, server.Address) }),
		},
		{
			Name: "snapshot", Usage: "save the cluster's state to a file", ArgsUsage: "FILE", Action: connected(s.saveSnapshot),
			Description: "Blobs and the certificate authority are not in it.",
			Flags:       []cli.Flag{switchFlag("force", "replace FILE if it is there")},
		},
		{
			Name: "restore", Usage: "take the cluster back to a snapshot", ArgsUsage: "FILE", Action: connected(s.restoreSnapshot),
			Description: "If that would drop a job or an image, or blobs are missing, it names them and does nothing.\nNo job ends or starts twice, and no revoked token or removed host comes back.",
			Flags:       []cli.Flag{switchFlag("force", "restore it in spite of those losses"), switchFlag("dry-run", "only say what it would do")},
		},
		{
			Name: "recover", Usage: "make a stopped server a cluster by itself, after a majority is lost for good", Action: s.recoverServer,
			Description: "Run it on the survivor with the highest applied index. Then start that server,\nand join the others to it with empty directories.",
			Flags:       []cli.Flag{dataDirFlag(defaultDataDir)},
		},
	}}
}

func (s *session) showCluster(c api.Cluster) {
	rows := [][]string{{"ID", "ADDRESS", "STATE", "APPLIED", "DIGEST"}}
	var clocks []time.Time
	for _, server := range c.Servers {
		row := []string{server.ID, server.Address, "follower", fmt.Sprint(server.Applied), cmp.Or(fmt.Sprintf("%.19s", server.Digest), "-")}
		switch {
		case !server.Reachable:
			row[2], row[3] = "unreachable", "-"
		case server.Leader:
			row[2] = "leader"
		case !server.Voter:
			row[2] = "joining"
		}
		if rows = append(rows, row); server.Reachable {
			clocks = append(clocks, server.Clock)
		}
	}
	s.table(rows)
	if spare := c.Spare(); spare >= 0 {
		s.line("servers that may fail: %d", spare)
	} else {
		s.line("too few servers are up to elect a leader: start %d more, or see pacer cluster recover --help", -spare)
	}
	if slices.SortFunc(clocks, time.Time.Compare); len(clocks) > 0 && clocks[len(clocks)-1].Sub(clocks[0]) > 2*time.Second {
		s.line("their clocks differ by %s, and deadlines go by the leader's: run NTP on them", api.FormatDuration(clocks[len(clocks)-1].Sub(clocks[0])))
	}
}

func (s *session) saveSnapshot(c *cli.Context, client *api.Client) error {
	path := c.Args().First()
	if err := checkReplaceable(path); err != nil {
		return err
	}
	if there, err := os.Stat(path); err == nil && there.Size() > 0 && !c.Bool("force") {
		return fmt.Errorf("%s is there already; name another file, or replace it with --force", path)
	}
	blob, err := api.Retry(c.Context, briefly, func() (api.Blob, error) {
		file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)), renameio.WithStaticPermissions(0o600))
		if err != nil {
			return api.Blob{}, err
		}
		defer func() { _ = file.Cleanup() }() // of a part
		blob, err := client.Snapshot(c.Context, file)
		if err != nil {
			return blob, err
		}
		return blob, file.CloseAtomicallyReplace()
	})
	if err != nil {
		return err
	}
	return answer(s.console, blob, func() { s.line("saved %s to %s", blob.Size, path) })
}

func (s *session) restoreSnapshot(c *cli.Context, client *api.Client) error {
	file, err := os.Open(c.Args().First())
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name one that `pacer cluster snapshot` wrote", file.Name())
	}
	restore := func(o api.RestoreOptions) (api.Restored, error) {
		return api.Retry(c.Context, briefly, func() (api.Restored, error) {
			return client.RestoreWith(c.Context, io.NewSectionReader(file, 0, info.Size()), o)
		})
	}
	// Losses are named beforehand, since the answer to the restore itself may not arrive.
	named := map[api.Loss]bool{}
	name := func(losses []api.Loss) {
		for _, loss := range losses {
			if !named[loss] {
				named[loss] = true
				s.say("%s", loss)
			}
		}
	}
	restored, err := restore(api.RestoreOptions{DryRun: true})
	name(restored.Losses)
	switch {
	case err != nil:
		return err
	case c.Bool("dry-run"):
		return answer(s.console, restored, func() {
			s.line("would restore %s, and drop %d submitted since", english.Plural(restored.Jobs, "job", ""), restored.Dropped)
		})
	case len(restored.Losses) > 0 && !c.Bool("force"):
		return fmt.Errorf("nothing was restored, since that has %s; --force accepts the cost", english.Plural(len(restored.Losses), "loss", "losses"))
	}
	if restored, err = restore(api.RestoreOptions{Force: c.Bool("force")}); err != nil {
		return err
	}
	name(restored.Losses)
	return answer(s.console, restored, func() {
		s.line("restored %s, and dropped %d submitted since", english.Plural(restored.Jobs, "job", ""), restored.Dropped)
	})
}

func (s *session) recoverServer(c *cli.Context) error {
	left, err := cluster.Recover(c.String("data-dir"), s.logger())
	if err != nil {
		return err
	}
	return answer(s.console, map[string][]string{"left_behind": append([]string{}, left...)}, func() {
		if s.line("The server in %s is now a cluster by itself. Start it as usual.", c.String("data-dir")); len(left) > 0 {
			s.line("Empty the data directories of %s before they run again, and then join them.", strings.Join(left, " and "))
		}
	})
}
