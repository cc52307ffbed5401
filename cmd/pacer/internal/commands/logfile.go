package commands

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/history"
)

// This file has what the commands that read another scheduler's log share.

// readLog also tells of every row that it skips or joins. It skips any after latest, unless that is zero.
func (s *session) readLog(path string, latest time.Time) (history.Log, error) {
	file, err := os.Open(path)
	if err != nil {
		return history.Log{}, err
	}
	defer file.Close()
	log, err := history.ReadUntil(file, time.Local, latest)
	if err != nil {
		return log, fmt.Errorf("%s: %w", path, err)
	}
	for _, skip := range log.Skipped {
		s.say("%s:%d: skipped: %s", path, skip.Line, skip.Cause)
	}
	for _, join := range log.Joined {
		s.say("%s:%d: read as one row up to line %d, taking a field to hold a line break", path, join.First, join.Last)
	}
	return log, nil
}

func (s *session) readJobs(path string) ([]api.Run, error) {
	log, err := s.readLog(path, time.Time{})
	if err == nil && len(log.Runs) == 0 {
		err = fmt.Errorf("%s is a log of outages, and this needs one of jobs", path)
	}
	return log.Runs, err
}

// untilInterrupted does work that heeds no context. After Ctrl-C it ends with the program.
func untilInterrupted[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// checkOutput refuses, before any long work, a flag's file that cannot be written or is one of the logs.
func checkOutput(c *cli.Context, flag string, logs ...string) error {
	if !c.IsSet(flag) {
		return nil
	}
	if err := checkReplaceable(c.String(flag)); err != nil {
		return fmt.Errorf("--%s: %w", flag, err)
	}
	there, _ := os.Stat(c.String(flag)) // it need not exist
	for _, path := range logs {
		if log, err := os.Stat(path); err == nil && os.SameFile(there, log) {
			return fmt.Errorf("--%s would overwrite the log %s; name another file", flag, path)
		}
	}
	return nil
}
