package commands

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/admission/reliability"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/remote"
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
		{
			Name: "outages", Usage: "list the outages that hosts are judged by",
			Flags: []cli.Flag{&cli.StringFlag{Name: "host", Usage: "list only those of the host `NAME`"}},
			Action: ask(s, func(c *cli.Context, client *api.Client) ([]api.Outage, error) {
				return client.Outages(c.Context, c.String("host"))
			}, s.Outages),
		},
		{
			Name: "remove", Usage: "remove outages of a host that were imported by mistake", ArgsUsage: "HOST",
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "down", Usage: "remove the one that began at `TIME`, as pacer history outages gives it"},
				switchFlag("all", "remove all that were imported"),
			},
			Action: ask(s, removeOutages, func(removed []api.Outage) { s.Line("removed %s", english.Plural(len(removed), "outage", "")) }),
		},
	}}
}

func removeOutages(c *cli.Context, client *api.Client) ([]api.Outage, error) {
	if c.IsSet("down") == c.Bool("all") {
		return nil, errors.New("give either --down TIME or --all; pacer history outages lists them")
	}
	var down time.Time
	err := parsed(c, "down", &down, func(text string) (time.Time, error) {
		t, err := time.Parse(time.RFC3339, strings.ToUpper(strings.TrimSpace(text)))
		if err != nil {
			err = fmt.Errorf("%q is not a time such as 2030-01-31T22:00:00Z", text)
		}
		return t, err
	})
	if err != nil {
		return nil, err
	}
	return client.RemoveOutages(c.Context, c.Args().First(), down)
}

// Imported is the answer of history import.
type Imported struct {
	api.Imported
	WithoutCPUTime int            `json:"without_cpu_time"`
	TooOldToCount  int            `json:"too_old_to_count,omitempty"`
	UnknownHosts   []string       `json:"unknown_hosts,omitempty"`
	Skipped        []history.Skip `json:"skipped"`
}

func (s *session) importHistory(c *cli.Context, client *api.Client) error {
	log, err := s.readLog(c.Args().First(), time.Now().Add(24*time.Hour)) // as the server allows, for a mistaken zone
	if err != nil {
		return err
	}
	if len(log.Outages) > 0 && c.IsSet("tenant") {
		return fmt.Errorf("%s is a log of outages, which belong to no tenant; leave out --tenant", c.Args().First())
	}
	result := Imported{Skipped: append([]history.Skip{}, log.Skipped...)}
	kind := "job"
	batches := result.batchRuns(log.Runs, c.String("tenant"))
	if len(log.Outages) > 0 {
		hosts, err := remote.Retry(c.Context, func() ([]api.Host, error) { return client.Hosts(c.Context) })
		if err != nil {
			return err
		}
		kind = "outage"
		batches = result.batchOutages(log.Outages, hosts)
	}
	for _, batch := range batches {
		part, err := remote.Retry(c.Context, func() (api.Imported, error) { return client.ImportHistory(c.Context, batch) })
		if err != nil {
			return err
		}
		result.Added += part.Added
		result.Known += part.Known
		result.Old += part.Old
	}
	return s.Answer(result, func() {
		s.Line("added %s; %d known already, %d too old to keep, %s skipped",
			english.Plural(result.Added, kind, ""), result.Known, result.Old, english.Plural(len(log.Skipped), "row", ""))
		if result.WithoutCPUTime > 0 {
			s.Line("the log has no CPU time for %d of them, so each is taken to have kept all its CPUs busy", result.WithoutCPUTime)
		}
		if result.TooOldToCount > 0 {
			s.Line("%d of the log's outages ended over %.0f days ago, which is too long to count as failures", result.TooOldToCount, reliability.Memory.Hours()/24)
		}
		if n := len(result.UnknownHosts); n > 0 {
			s.Line("the cluster lacks %d of the log's hosts, such as %q; their outages count once a host of that name joins", n, result.UnknownHosts[0])
		}
	})
}

// batchRuns returns the requests that import the latest runs, each for its own user or all for one tenant.
func (result *Imported) batchRuns(runs []api.Run, tenant string) (batches []api.History) {
	slices.SortStableFunc(runs, func(a, b api.Run) int { return b.EndedAt.Compare(a.EndedAt) })
	result.Old = max(0, len(runs)-api.MaxRuns)
	runs = runs[:len(runs)-result.Old]
	for i := range runs {
		runs[i].Tenant = cmp.Or(tenant, strings.ToLower(runs[i].Tenant))
		if runs[i].CPUTime == 0 {
			result.WithoutCPUTime++
		}
	}
	for some := range slices.Chunk(runs, api.MaxImport) {
		batches = append(batches, api.History{Runs: some})
	}
	return batches
}

// batchOutages returns the requests that import the latest outages.
func (result *Imported) batchOutages(outages []api.Outage, hosts []api.Host) (batches []api.History) {
	slices.SortStableFunc(outages, func(a, b api.Outage) int { return b.Down.Compare(a.Down) })
	result.Old = max(0, len(outages)-api.MaxOutages)
	outages = outages[:len(outages)-result.Old]
	seen := map[string]bool{}
	for _, h := range hosts {
		seen[string(h.ID)] = true
		seen[strings.ToLower(h.Name)] = true
	}
	for _, o := range outages {
		if time.Since(o.Down) > reliability.Memory && time.Since(o.Up) > reliability.Memory {
			result.TooOldToCount++
		}
		if name := strings.ToLower(o.Host); !seen[name] {
			seen[name] = true
			result.UnknownHosts = append(result.UnknownHosts, o.Host)
		}
	}
	for some := range slices.Chunk(outages, api.MaxImport) {
		batches = append(batches, api.History{Outages: some})
	}
	return batches
}
