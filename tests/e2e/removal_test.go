package e2e

import (
	"bufio"
	"path/filepath"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/tests/internal/rig"
)

const exitRemoved = 78

func TestARemovedHostsAgentStopsForGoodAndSaysWhyOnce(t *testing.T) {
	t.Parallel()
	server := rig.NewServer(t).Start()
	operator := newTenant(t, server)
	line := "agent --name leaver --data-dir " + t.TempDir() + " --join " + filepath.Join(server.Dir, "join-token")

	var said strings.Builder
	agent := operator.command(line)
	agent.Stderr = &said
	stdout, err := agent.StdoutPipe()
	if err == nil {
		err = agent.Start()
	}
	if err == nil {
		_, err = bufio.NewReader(stdout).ReadString('\n') // it is ready
	}
	if err != nil {
		t.Fatal(err)
	}
	operator.pacer(0, "host remove --force leaver")
	if err := agent.Wait(); agent.ProcessState.ExitCode() != exitRemoved || strings.Count(said.String(), "has been removed") != 1 {
		t.Errorf("the agent ended with %v, having said:\n%s", err, &said)
	}
	operator.wantText(operator.pacer(exitRemoved, line).stderr, "has been removed")
}

func TestARemovedServerStopsForGoodAndSaysWhyOnce(t *testing.T) {
	t.Parallel()
	servers := rig.StartCluster(t, 2)
	leaver := rig.Leader(t, servers)
	operator := newTenant(t, leaver)
	status, err := operator.client.Cluster(t.Context(), false)
	if err != nil {
		t.Fatal(err)
	}
	for _, server := range status.Servers {
		if server.Leader {
			operator.pacer(0, "cluster remove "+server.ID)
		}
	}
	if code := leaver.Wait(); code != exitRemoved || strings.Count(leaver.Log(), "has been removed") != 1 {
		t.Errorf("the server ended with %d, having said:\n%s", code, leaver.Log())
	}
	operator.wantText(operator.pacer(exitRemoved, "server --data-dir "+leaver.Dir).stderr, "has been removed")
}
