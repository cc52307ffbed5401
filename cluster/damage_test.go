package cluster_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/internal/clustertest"
)

func TestADamagedDirectoryStopsTheServerWithAMessage(t *testing.T) {
	t.Parallel()
	c, _ := withHost(t)
	for range 20 {
		c.Accept(due(time.Hour, 1))
	}
	c.Stop()
	edit := func(change func([]byte) []byte) func(string) error {
		return func(path string) error {
			data, err := os.ReadFile(path)
			check(t, err)
			return os.WriteFile(path, change(data), 0o600)
		}
	}
	halve := edit(func(data []byte) []byte { return data[:len(data)/2] })
	misspell := edit(func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("forecast"), []byte("forecost")) })
	for name, harm := range map[string]struct {
		file string
		do   func(string) error
	}{
		"no log":            {"raft", os.RemoveAll},
		"an empty log":      {"raft/log.db", edit(func([]byte) []byte { return nil })},
		"a log cut short":   {"raft/log.db", edit(func(data []byte) []byte { return data[:3*4096] })},
		"a changed letter":  {"raft/log.db", misspell},
		"pages overwritten": {"raft/log.db", edit(func(data []byte) []byte { return append(data[:8192], bytes.Repeat([]byte{0xa5}, len(data)-8192)...) })},
		"a snapshot":        {"raft/snapshots/*/state.bin", misspell},
		"no authority":      {"ca.pem", os.Remove},
		"half an identity":  {"server.json", halve},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			check(t, os.CopyFS(dir, os.DirFS(c.Dir)))
			paths, err := filepath.Glob(filepath.Join(dir, harm.file))
			check(t, err)
			check(t, harm.do(paths[0]))
			failsToStart(t, clustertest.Settings(t, dir), "data directory is damaged")
		})
	}
}

// Raft stores a snapshot that it is given, and only then empties the log.
func TestACrashWhileASnapshotIsInstalledIsNoDamage(t *testing.T) {
	t.Parallel()
	c, _ := withHost(t)
	path, later := filepath.Join(c.Dir, "raft", "log.db"), due(time.Hour, 1)
	c.Accept(later)
	var snapshot bytes.Buffer
	_, err := c.Snapshot(t.Context(), &snapshot)
	check(t, err)
	unemptied, err := os.ReadFile(path)
	check(t, err)
	_, err = restore(t, c, snapshot.Bytes())
	check(t, err)
	c.Stop()
	check(t, os.WriteFile(path, unemptied, 0o600))

	c.Restart()
	c.Accept(later)
	c.Restart()
	if jobs := c.List(); len(jobs) != 2 {
		t.Errorf("want both jobs: %+v", jobs)
	}
}
