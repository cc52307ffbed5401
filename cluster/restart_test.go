package cluster_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func TestEveryJobSurvivesARestart(t *testing.T) {
	for name, keepSnapshot := range map[string]bool{"from a snapshot": true, "from the log alone, as after a crash": false} {
		t.Run(name, func(t *testing.T) {
			c, host := withHost(t)
			done := c.Accept(due(time.Hour, 10)).ID
			host.End(host.Begin(), agentapi.Result{Ending: agentapi.Exited, Logs: host.Logs("stored", ""), Outputs: []api.File{c.File("out", "answer")}})
			c.Accept(bestEffort)
			host.Exit(host.Begin(), 3)
			spec := most()
			answer, err := c.Submit(t.Context(), "monday", spec)
			check(t, err)
			running := host.Begin()
			host.Print(running, api.Stdout, 0, "live")
			_, err = c.Cancel(t.Context(), c.Accept(due(time.Hour, 20)).ID)
			check(t, err)
			c.Accept(due(time.Hour, 30))
			jobs, assigned, config := c.List(), host.Assigned(), c.Config

			c.Stop()
			if !keepSnapshot {
				check(t, os.RemoveAll(filepath.Join(c.Dir, "raft", "snapshots")))
			}
			c.Restart()
			if !reflect.DeepEqual(c.Config, config) {
				t.Fatalf("the client file changed: it was for %v and is for %v", config.Addresses, c.Config.Addresses)
			}
			if now := c.List(); !reflect.DeepEqual(now, jobs) {
				t.Errorf("the jobs were\n%+v\nand are\n%+v", jobs, now)
			}
			if now := host.Assigned(); !reflect.DeepEqual(now, assigned) {
				t.Errorf("the host had\n%+v\nand has\n%+v", assigned, now)
			}
			var output strings.Builder
			check(t, c.Output(t.Context(), done, jobs[0].Outputs[0], &output))
			if logs := logOf(t, c, done, 1, api.Stdout, 0) + " " + logOf(t, c, running.Job, 1, api.Stdout, 0); logs != "stored live" || output.String() != "answer" {
				t.Errorf("the logs are %q, and the output %q", logs, &output)
			}

			host.Tell(clustertest.Running(running))
			if fits(t, c, most()) || !fits(t, c, due(time.Hour, 40)) {
				t.Error("admission does not see the host as it was")
			}
			if again := together(t, c, 1, "monday", spec); again[answer.Job.ID] != 1 {
				t.Errorf("the key now gives %v", again)
			}
			host.Exit(running, 0)
			if c.Show(running.Job).State != api.Succeeded {
				t.Error("the attempt that ran through the restart could not finish")
			}
		})
	}
}

func failsToStart(t *testing.T, config cluster.Config, why string) {
	t.Helper()
	server, err := cluster.Start(t.Context(), config)
	if err == nil {
		t.Fatalf("it started, and closed with %v", server.Close())
	}
	if !strings.Contains(err.Error(), why) {
		t.Errorf("got %q, want it to say %q", err, why)
	}
}

func TestASecondServerOnTheSameDirectoryIsRefused(t *testing.T) {
	c, _ := withHost(t)
	failsToStart(t, clustertest.Settings(t, c.Dir), "another Pacer is using it")
	c.Accept(most())
}

func TestAFailedStartLetsGoOfTheDirectory(t *testing.T) {
	taken := clustertest.Start(t).Config.Addresses[0]
	config := clustertest.Settings(t, t.TempDir())
	config.Listen = taken
	failsToStart(t, config, "address already in use")

	config.Listen = ""
	server, err := cluster.Start(t.Context(), config)
	check(t, err)
	check(t, server.Close())
}

func TestALogFromANewerPacerStopsTheServerEveryTime(t *testing.T) {
	c := clustertest.Start(t)
	c.Stop()
	store, err := raftboltdb.NewBoltStore(filepath.Join(c.Dir, "raft", "log.db"))
	check(t, err)
	last, err := store.LastIndex()
	check(t, err)
	var entry raft.Log
	check(t, store.GetLog(last, &entry))
	check(t, store.StoreLog(&raft.Log{Index: last + 1, Term: entry.Term, Type: raft.LogCommand, Data: []byte(`{"v":999}`)}))
	check(t, store.Close())

	// The second start would succeed if the first had left a snapshot past the entry.
	for range 2 {
		failsToStart(t, clustertest.Settings(t, c.Dir), "version 999")
	}
}

func TestSecretsOnDiskAreTheOwnersAlone(t *testing.T) {
	c := clustertest.Start(t)
	entries, err := os.ReadDir(c.Dir)
	if len(entries) == 0 {
		t.Fatal("there are no files: ", err)
	}
	for _, entry := range entries {
		info, err := entry.Info()
		check(t, err)
		if info.Mode()&0o077 != 0 {
			t.Errorf("%s has mode %v", entry.Name(), info.Mode())
		}
	}
	log, err := os.ReadFile(filepath.Join(c.Dir, "raft", "log.db"))
	check(t, err)
	if strings.Contains(string(log), c.Config.Token) {
		t.Error("the token itself is in the log")
	}
}
