package commands

import (
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// unruly sets a terminal's title, clears its screen and turns its text around.
const (
	unruly = "a\x1b]0;title\a\u009b2J\u202ez"
	tamed  = `a\u001b]0;title\u0007\u009b2J\u202ez`
)

func isTame(t *testing.T, text string) {
	t.Helper()
	if strings.ContainsAny(text, "\x1b\a\u009b\u202e") {
		t.Errorf("a terminal would obey %q", text)
	}
}

func TestControlCharactersInAJobAreSpeltOut(t *testing.T) {
	c, host := withCluster(t)
	run := start(t, "run --name", unruly, "--", "echo", unruly)
	a := host.Begin()
	host.End(a, agentapi.Result{Ending: agentapi.Exited, ExitCode: 1, Reason: unruly, Outputs: []api.File{c.File(unruly, "")}})
	isTame(t, run.exits(1).says(tamed).stderr.String())

	id := string(a.Job)
	for _, line := range []string{"job list", "job show " + id, "job cancel " + id, "job outputs " + id} {
		for _, flag := range []string{"", " --json"} {
			isTame(t, start(t, line+flag).exits(0).prints(tamed).stdout.String())
		}
	}
	if name := printed[api.Job](start(t, "job show --json", id).exits(0)).Name; name != unruly {
		t.Errorf("escaping changed the name in JSON to %q", name)
	}
	isTame(t, start(t, "run --input", "absent/"+unruly, "true").exits(125).says(tamed).stderr.String())
}

func TestANameCannotForgeARowOfTheList(t *testing.T) {
	c, _ := withCluster(t)
	c.Accept(api.JobSpec{Name: "one\ntwo\tthree\r", Command: []string{"true"}})
	list := start(t, "job list").exits(0).prints(`one\u000atwo\u0009three\u000d`).stdout.String()
	if strings.Count(list, "\n") != 2 {
		t.Errorf("got %q", list)
	}
}

func TestAGuestsOutputIsSpeltOutOnATerminal(t *testing.T) {
	_, host := withCluster(t)
	run := startOnTerminal(t, 80, "run -- forecast")
	host.End(host.Begin(), agentapi.Result{Ending: agentapi.Exited, Logs: host.Logs("out\t"+unruly+"\n", "err "+unruly)})
	run.exits(0).stdout.await(t, "succeeded")
	run.prints("out\t"+tamed+"\r\n", "err "+tamed+"\r\njob ")
	isTame(t, strings.ReplaceAll(run.stdout.String(), "\x1b[K", "")) // the status line's own
}

func TestAReasonCannotForgeALine(t *testing.T) {
	_, host := withCluster(t)
	run := start(t, "run -- forecast")
	host.End(host.Begin(), agentapi.Result{Ending: agentapi.Exited, ExitCode: 1, Reason: "x\njob abc succeeded on time"})
	run.exits(1).says(`x\u000ajob`)
}
