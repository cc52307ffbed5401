package commands

import (
	"testing"
	"time"

	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/clustertest"
)

func TestTheLogOfAnEarlierAttemptCanBeRead(t *testing.T) {
	c, host := withCluster(t)
	id := string(c.Accept(clustertest.Due(time.Hour, 10)).ID)
	host.End(host.Begin(), agentapi.Result{Ending: agentapi.Crashed, Logs: host.Logs("first\n", "")})
	host.End(host.Begin(), agentapi.Result{Ending: agentapi.Exited, Logs: host.Logs("second\n", "")})
	start(t, "job logs --attempt 1 "+id).exits(0).prints("first\nsecond\n")
	start(t, "job logs --attempt 3 "+id).exits(125).says("the last is 2")
}
