package main

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/admission/predict"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/history"
)

func (s *session) historyCommand() *cli.Command {
	const formats = "FILE is in the Standard Workload Format, or is what sacct -P prints with its header. It may be gzipped."
	return &cli.Command{Name: "history", Usage: "learn from another scheduler's log", Subcommands: []*cli.Command{
		{
			Name: "import", Usage: "add a log's jobs to those that work is predicted from", ArgsUsage: "FILE", Action: connected(s.importHistory),
			Description: formats + "\nEach user's jobs count for the tenant of the same name.",
			Flags:       []cli.Flag{&cli.StringFlag{Name: "tenant", Usage: "count them all for the tenant `NAME`"}},
		},
		{
			Name: "score", Usage: "show how well a log's run times can be predicted", ArgsUsage: "FILE", Action: s.scoreHistory,
			Description: formats + "\nEach job is predicted from what was known when it was submitted. It needs no server.",
			Flags: []cli.Flag{
				&cli.StringFlag{Name: "predictions", Usage: "write each scored job's to `OUT`, as CSV"},
				switchFlag("hide-requests", "ignore the times that users asked for, as for a job without --work"),
			},
		},
	}}
}

// readJobLog also tells of every row that it skips.
func (s *session) readJobLog(path string) (history.Log, error) {
	file, err := os.Open(path)
	if err != nil {
		return history.Log{}, err
	}
	defer file.Close()
	log, err := history.Read(file, time.Local)
	if err != nil {
		return log, fmt.Errorf("%s: %w", path, err)
	}
	for _, skip := range log.Skipped {
		s.say("%s:%d: skipped: %s", path, skip.Line, skip.Cause)
	}
	return log, nil
}

func (s *session) importHistory(c *cli.Context, client *api.Client) error {
	log, err := s.readJobLog(c.Args().First())
	if err != nil {
		return err
	}
	runs := log.Runs
	slices.SortStableFunc(runs, func(a, b api.Run) int { return b.EndedAt.Compare(a.EndedAt) })
	result := struct {
		api.Imported
		WallOnly int            `json:"without_cpu_time"`
		Skipped  []history.Skip `json:"skipped"`
	}{Imported: api.Imported{Old: max(0, len(runs)-api.MaxRuns)}, Skipped: append([]history.Skip{}, log.Skipped...)}
	runs = runs[:len(runs)-result.Old]
	for i := range runs {
		if runs[i].Tenant = strings.ToLower(runs[i].Tenant); c.IsSet("tenant") {
			runs[i].Tenant = c.String("tenant")
		}
		if runs[i].CPUTime == 0 {
			result.WallOnly++
		}
	}
	for some := range slices.Chunk(runs, api.MaxImport) {
		part, err := api.Retry(c.Context, briefly, func() (api.Imported, error) { return client.ImportHistory(c.Context, api.History{Runs: some}) })
		if err != nil {
			return err
		}
		result.Added, result.Known, result.Old = result.Added+part.Added, result.Known+part.Known, result.Old+part.Old
	}
	return answer(s.console, result, func() {
		s.line("added %d jobs; %d were known already, %d are too old to keep, and %d rows were skipped", result.Added, result.Known, result.Old, len(log.Skipped))
		if result.WallOnly > 0 {
			s.line("the log has no CPU time for %d of them, so each is taken to have kept all its CPUs busy", result.WallOnly)
		}
	})
}

func (s *session) scoreHistory(c *cli.Context) error {
	log, err := s.readJobLog(c.Args().First())
	if err != nil {
		return err
	}
	runs := make([]predict.Run, len(log.Runs))
	for i, r := range log.Runs {
		job := predict.Job{Tenant: r.Tenant, Kind: r.Kind, Queue: r.Queue, CPUs: r.CPUs, Request: r.Requested, At: r.SubmittedAt}
		if c.Bool("hide-requests") { // a queue is a request too, in coarser words
			job.Request, job.Queue = 0, ""
		}
		started := r.EndedAt.Add(-time.Duration(r.Wall * float64(time.Second)))
		runs[i] = predict.Run{Unfinished: predict.Unfinished{Job: job, Started: started}, Ended: r.EndedAt, Actual: r.Wall}
	}
	replayed := make(chan []predict.Prediction, 1)
	go func() { replayed <- predict.Replay(runs) }() // on Ctrl-C it ends with the program
	var predictions []predict.Prediction
	select {
	case predictions = <-replayed:
	case <-c.Done():
		return c.Err()
	}
	if first := predict.Unscored(len(runs)); c.IsSet("predictions") {
		if err := writePredictions(c.String("predictions"), log.Runs[first:], predictions[first:]); err != nil {
			return err
		}
	}
	score := predict.Judge(runs, predictions)
	return answer(s.console, score, func() {
		rows := [][]string{
			{"jobs scored", fmt.Sprintf("%d, after the first tenth", score.Jobs)},
			{"R² in seconds", fmt.Sprintf("%.3f, against %.3f for the mean of the user's last two jobs", score.R2, score.LastTwoR2)},
			{"R² in log seconds", fmt.Sprintf("%.3f", score.LogR2)},
			{"the bound", fmt.Sprintf("covers %.1f%%, and is %s on average", 100*score.Coverage, api.CPUTime(score.MeanBound))},
		}
		if score.MeanRequest > 0 {
			rows = append(rows, []string{"the request", fmt.Sprintf("is %s on average", api.CPUTime(score.MeanRequest))})
		}
		s.table(rows)
	})
}

func writePredictions(path string, runs []api.Run, predictions []predict.Prediction) error {
	rows := [][]string{{"job", "actual", "mean", "median", "bound"}}
	for i, p := range predictions {
		row := []string{runs[i].ID}
		if strings.IndexAny(row[0], "=+-@\t\r") == 0 { // a spreadsheet would run it
			row[0] = "'" + row[0]
		}
		for _, seconds := range []float64{runs[i].Wall, p.Mean, p.Median, p.Bound} {
			row = append(row, strconv.FormatFloat(seconds, 'f', 2, 64))
		}
		rows = append(rows, row)
	}
	var text bytes.Buffer
	if err := csv.NewWriter(&text).WriteAll(rows); err != nil {
		return err
	}
	return renameio.WriteFile(path, text.Bytes(), 0o666)
}
