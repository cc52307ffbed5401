package commands

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/admission/reliability"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/history"
)

func (s *session) historyCommand() *cli.Command {
	const formats = "FILE is in the Standard Workload Format, or is what sacct -P prints with its header. It may be gzipped."
	return &cli.Command{Name: "history", Usage: "learn from another scheduler's log", Subcommands: []*cli.Command{
		{
			Name: "import", Usage: "add a log of jobs to predict work from, or of outages to judge hosts by", ArgsUsage: "FILE", Action: connected(s.importHistory),
			Description: formats + "\nEach user's jobs count for the tenant of the same name.\n" +
				"FILE may also be a table of outages, with the columns host, down and up.",
			Flags: []cli.Flag{&cli.StringFlag{Name: "tenant", Usage: "count them all for the tenant `NAME`"}},
		},
		{
			Name: "score", Usage: "show how well a log's run times can be predicted", ArgsUsage: "FILE", Action: s.scoreHistory,
			Description: formats + "\nEach job is predicted from what was known when it was submitted. It needs no server.",
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "predictions", Usage: "write each scored job's predictions to `OUT`, as CSV"},
				switchFlag("hide-requests", "ignore the times that users asked for, as for a job without --work"),
			},
		},
	}}
}

// Imported is the answer of history import.
type Imported struct {
	api.Imported
	WallOnly  int            `json:"without_cpu_time"`
	Forgotten int            `json:"too_old_to_count,omitempty"`
	Strangers []string       `json:"unknown_hosts,omitempty"`
	Skipped   []history.Skip `json:"skipped"`
}

func (s *session) importHistory(c *cli.Context, client *api.Client) error {
	log, err := s.readLog(c.Args().First(), time.Now().Add(24*time.Hour)) // as the server allows, for a mistaken zone
	if err != nil {
		return err
	}
	if len(log.Outages) > 0 && c.IsSet("tenant") {
		return fmt.Errorf("%s is a log of outages, which belong to no tenant; leave out --tenant", c.Args().First())
	}
	result, kind := Imported{Skipped: append([]history.Skip{}, log.Skipped...)}, "job"
	parts := result.ofRuns(log.Runs, c.String("tenant"))
	if len(log.Outages) > 0 {
		hosts, err := api.Retry(c.Context, briefly, func() ([]api.Host, error) { return client.Hosts(c.Context) })
		if err != nil {
			return err
		}
		parts, kind = result.ofOutages(log.Outages, hosts), "outage"
	}
	for _, some := range parts {
		part, err := api.Retry(c.Context, briefly, func() (api.Imported, error) { return client.ImportHistory(c.Context, some) })
		if err != nil {
			return err
		}
		result.Added, result.Known, result.Old = result.Added+part.Added, result.Known+part.Known, result.Old+part.Old
	}
	return answer(s.console, result, func() {
		s.line("added %s; %d known already, %d too old to keep, %s skipped",
			english.Plural(result.Added, kind, ""), result.Known, result.Old, english.Plural(len(log.Skipped), "row", ""))
		if result.WallOnly > 0 {
			s.line("the log has no CPU time for %d of them, so each is taken to have kept all its CPUs busy", result.WallOnly)
		}
		if result.Forgotten > 0 {
			s.line("%d of the log's outages ended over %.0f days ago, which is too long to count as failures", result.Forgotten, reliability.Memory.Hours()/24)
		}
		if n := len(result.Strangers); n > 0 {
			s.line("the cluster lacks %d of the log's hosts, such as %q; their outages count once a host of that name joins", n, result.Strangers[0])
		}
	})
}

// ofRuns returns the calls that import the latest runs, each for its own user or all for one tenant.
func (result *Imported) ofRuns(runs []api.Run, tenant string) (parts []api.History) {
	slices.SortStableFunc(runs, func(a, b api.Run) int { return b.EndedAt.Compare(a.EndedAt) })
	result.Old = max(0, len(runs)-api.MaxRuns)
	runs = runs[:len(runs)-result.Old]
	for i := range runs {
		if runs[i].Tenant = cmp.Or(tenant, strings.ToLower(runs[i].Tenant)); runs[i].CPUTime == 0 {
			result.WallOnly++
		}
	}
	for some := range slices.Chunk(runs, api.MaxImport) {
		parts = append(parts, api.History{Runs: some})
	}
	return parts
}

// ofOutages returns the calls that import the latest outages.
func (result *Imported) ofOutages(outages []api.Outage, hosts []api.Host) (parts []api.History) {
	slices.SortStableFunc(outages, func(a, b api.Outage) int { return b.Down.Compare(a.Down) })
	result.Old = max(0, len(outages)-api.MaxOutages)
	outages = outages[:len(outages)-result.Old]
	seen := map[string]bool{}
	for _, h := range hosts {
		seen[string(h.ID)], seen[strings.ToLower(h.Name)] = true, true
	}
	for _, o := range outages {
		if time.Since(o.Down) > reliability.Memory && time.Since(o.Up) > reliability.Memory {
			result.Forgotten++
		}
		if name := strings.ToLower(o.Host); !seen[name] {
			result.Strangers, seen[name] = append(result.Strangers, o.Host), true
		}
	}
	for some := range slices.Chunk(outages, api.MaxImport) {
		parts = append(parts, api.History{Outages: some})
	}
	return parts
}
