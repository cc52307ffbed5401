package e2e

import (
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"testing"

	"github.com/pacer-vm/pacer/tests/internal/rig"
)

func TestAnAgentHasTheMetricsThatTheAlertsUse(t *testing.T) {
	t.Parallel()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	free.Close()
	user := newTenant(t, rig.NewDev(t, "--metrics", free.Addr().String()).Start())
	user.untilRunning(user.detach("", "sleep", "1000"))

	answer, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://" + free.Addr().String() + "/metrics")
	user.check(err)
	defer answer.Body.Close()
	metrics, err := io.ReadAll(answer.Body)
	user.check(err)
	rules, err := os.ReadFile("../../examples/alerts.yaml")
	user.check(err)
	user.wantText(string(metrics), append(regexp.MustCompile(`pacer_agent\w+`).FindAllString(string(rules), -1), "\npacer_agent_guests 1\n")...)
}
