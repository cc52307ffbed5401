package commands

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/history"
)

// readLog reads another scheduler's log, and reports every row that it skips or joins.
// It skips any after latest, unless that is zero.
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
		s.Say("%s:%d: skipped: %s", path, skip.Line, skip.Cause)
	}
	for _, join := range log.Joined {
		s.Say("%s:%d: read as one row up to line %d, taking a field to hold a line break", path, join.First, join.Last)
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

// untilInterrupted runs work that takes no context. After Ctrl-C the work goes on until the program exits.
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
	existing, _ := os.Stat(c.String(flag)) // it need not exist
	for _, path := range logs {
		if log, err := os.Stat(path); err == nil && os.SameFile(existing, log) {
			return fmt.Errorf("--%s would overwrite the log %s; name another file", flag, path)
		}
	}
	return nil
}

// checkReplaceable is for a file that is written by a rename, which would replace a device or a pipe too.
func checkReplaceable(path string) error {
	if dir, err := os.Stat(filepath.Dir(path)); path == "" || err != nil || !dir.IsDir() {
		return fmt.Errorf("%q is not a file in a directory that exists", path)
	}
	if existing, err := os.Stat(path); err == nil && !existing.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name one", path)
	}
	return nil
}
