package cluster_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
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

// Each directory in testdata was copied from a running Pacer of that format, with a job
// still waiting. Keep them as they are: they stand for those that people have.
func TestTheDataDirectoriesOfEarlierVersionsOpenWhole(t *testing.T) {
	t.Parallel()
	fixtures, _ := filepath.Glob("testdata/*") // the pattern is valid
	if len(fixtures) == 0 {
		t.Fatal("there are none")
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) {
			c := clustertest.Start(t)
			c.Stop()
			c.Dir = t.TempDir()
			unpack(t, fixture, c.Dir)
			old, err := api.LoadConfig(filepath.Join(c.Dir, "client.yaml"))
			check(t, err)
			c.Restart()
			old.Addresses = c.Config.Addresses
			c.Client = clustertest.Connect(t, old)

			jobs := c.List()
			if len(jobs) != 2 || jobs[0].State != api.Succeeded || jobs[1].State != api.Queued || jobs[1].Reservation == nil {
				t.Fatalf("%+v", jobs)
			}
			var output bytes.Buffer
			check(t, c.Output(t.Context(), jobs[0].ID, jobs[0].Outputs[0], &output))
			if log := logOf(t, c, jobs[0].ID, 1, api.Stdout, 0); log != "printed\n" || output.String() != "written\n" {
				t.Errorf("its log is %q, and its output %q", log, &output)
			}
		})
	}
}

func unpack(t *testing.T, archive, dir string) {
	t.Helper()
	check(t, exec.CommandContext(t.Context(), "tar", "-xzf", archive, "-C", dir, "--no-same-owner").Run())
}
