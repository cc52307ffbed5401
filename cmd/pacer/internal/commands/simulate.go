package commands

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"
	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/admission/predict"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/simulator"
)

func (s *session) simulateCommand() *cli.Command {
	return &cli.Command{
		Name: "simulate", Usage: "replay a log of jobs on a fleet of your choice", Action: s.simulate,
		Description: "Pacer's own admission and allocator run on virtual time. It needs no server.\n" +
			"Every job gets a deadline, and one that is wider than a host is split into tasks.",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "jobs", Usage: "replay the jobs in `FILE`, in the Standard Workload Format or from sacct -P"},
			&cli.StringFlag{Name: "failures", Usage: "fail hosts as in `FILE`, of host,down,up; its first quarter is history"},
			&cli.IntFlag{Name: "hosts", Usage: "on `N` hosts", DefaultText: "none; it must be given"},
			&cli.IntFlag{Name: "cpus", Usage: "with `N` CPUs each", DefaultText: "none; it must be given"},
			&cli.Float64Flag{Name: "load", Usage: "draw arrivals together or apart, to offer this `SHARE` of the CPUs", DefaultText: "the log's own pace"},
			&cli.Float64Flag{Name: "slack", Usage: "a job is due in `N` times the time that it asked for", Value: 3},
			switchFlag("best-effort", "give no deadlines: jobs queue for CPUs of their own"),
			&cli.Uint64Flag{Name: "seed", Usage: "`N` decides which host is which of the failure log's", Value: 1},
			&cli.StringSliceFlag{Name: "without", Usage: "switch off `FEATURE`: feedback, prediction, reliability, broker or checkpoints"},
			&cli.StringFlag{Name: "page", Usage: "also write a page with plots to `OUT`, as HTML"},
		},
	}
}

func (s *session) readScenario(c *cli.Context) (simulator.Replay, error) {
	scenario := simulator.Replay{Hosts: c.Int("hosts"), CPUs: c.Int("cpus"), Seed: c.Uint64("seed"), Load: c.Float64("load"), Slack: c.Float64("slack")}
	for _, name := range c.StringSlice("without") {
		feature := simulator.Feature(strings.ToLower(strings.TrimSpace(name)))
		if !slices.Contains(simulator.Features, feature) {
			return scenario, fmt.Errorf("--without: %q is not one of %s", name, simulator.Features)
		}
		scenario.Without = append(scenario.Without, feature)
	}
	for _, name := range []string{"jobs", "hosts", "cpus"} {
		if !c.IsSet(name) {
			return scenario, usageError(c, fmt.Errorf("--%s is missing", name))
		}
	}
	switch {
	case c.Bool("best-effort") && c.IsSet("slack"):
		return scenario, errors.New("a best-effort job has no deadline, so leave out --slack")
	case c.Bool("best-effort"):
		scenario.Slack = 0
	case scenario.Slack == 0 || c.IsSet("load") && scenario.Load == 0:
		return scenario, errors.New("--slack and --load cannot be 0")
	}
	if err := scenario.Check(); err != nil {
		return scenario, err
	}
	if c.IsSet("failures") {
		log, err := s.readLog(c.String("failures"), time.Time{})
		if err != nil {
			return scenario, err
		}
		if len(log.Outages) == 0 {
			return scenario, fmt.Errorf("%s is a log of jobs; --failures takes one of host,down,up", c.String("failures"))
		}
		scenario.Outages = log.Outages
	}
	var err error
	scenario.Log, err = s.readJobs(c.String("jobs"))
	return scenario, err
}

func (s *session) simulate(c *cli.Context) error {
	if err := checkOutput(c, "page", c.String("jobs"), c.String("failures")); err != nil {
		return err
	}
	scenario, err := s.readScenario(c)
	if err != nil {
		return err
	}
	report, err := untilInterrupted(c.Context, func() (simulator.Report, error) {
		if !slices.Contains(scenario.Without, simulator.Prediction) {
			scenario.Predictions = predict.Replay(predict.WallTimes(scenario.Log))
		}
		return scenario.Run()
	})
	if err != nil {
		return err
	}
	rows := reportRows(filepath.Base(c.String("jobs")), scenario, report)
	if c.IsSet("page") {
		if err := writeReportPage(c.String("page"), rows, report); err != nil {
			return err
		}
	}
	return answer(s.console, report, func() { s.table(rows) })
}

func shareOf(part, whole int) float64 { return float64(part) / float64(max(1, whole)) }

func reportRows(name string, s simulator.Replay, r simulator.Report) [][]string {
	outOf := func(part, whole int) string {
		return fmt.Sprintf("%d of %d (%.2f%%)", part, whole, 100*shareOf(part, whole))
	}
	terms, kept := fmt.Sprintf("due in %g times their request", s.Slack), "on time"
	if s.Slack == 0 {
		terms, kept = "best-effort", "finished"
	}
	rows := [][]string{
		{"jobs", fmt.Sprintf("%d from %s over %.1f days, %s", r.Jobs, name, r.Until.Sub(r.From).Hours()/24, terms)},
		{"fleet", english.Plural(s.Hosts, "host", "") + " of " + english.Plural(s.CPUs, "CPU", "CPUs")},
		{"accepted", outOf(r.Accepted, r.Jobs)},
		{kept, outOf(r.OnTime, r.Accepted)},
		{"utilisation", fmt.Sprintf("%.1f%%", 100*r.Utilization)},
		{"wait", fmt.Sprintf("%s on average, and %s at the longest", api.CPUTime(r.MeanWait), api.CPUTime(r.LongestWait))},
		{"lost work", fmt.Sprintf("%.1f CPU-hours, in %s", r.LostCPU/3600, english.Plural(r.LostGuests, "guest", ""))},
	}
	if s.Outages != nil {
		rows = append(rows, []string{"missed by that", english.Plural(r.MissedAfterLoss, "job", "")})
	}
	if r.CheckpointCPU > 0 {
		rows = append(rows, []string{"checkpoints", fmt.Sprintf("%.1f CPU-hours", r.CheckpointCPU/3600)})
	}
	for _, feature := range s.Without {
		rows = append(rows, []string{"without", string(feature)})
	}
	return rows
}
