package commands

import (
	"os"
	"testing"
)

// fails checks that a command line is Pacer's error, with and without --json.
func fails(t *testing.T, line string, why ...string) {
	t.Helper()
	if out := start(t, line).exits(125).says(why...).stdout.String(); out != "" {
		t.Errorf("stdout has %q", out)
	}
	message, _ := printed[object](start(t, "--json "+line).exits(125).says(why...))["error"].(string)
	contains(t, message, why...)
}

func TestABadCommandLineIsNamedBeforeAClusterIsNeeded(t *testing.T) {
	alone(t)
	write(t, "a/in", "", 0o644)
	write(t, "b/in", "", 0o644)
	for line, why := range map[string][]string{
		"frobnicate":                             {`no command "frobnicate"`, "pacer --help"},
		"job frobnicate":                         {`no command "frobnicate"`, "pacer job --help"},
		"--verbose":                              {"-verbose"},
		"run --dedline 1h -- true":               {"-dedline", "pacer run --help"},
		"job show abc --wide":                    {"-wide"},
		"job show":                               {"ID is missing"},
		"job show abc def":                       {`did not expect "def"`},
		"run":                                    {"no command to run"},
		"run --deadline":                         {"a value is missing after --deadline;"},
		"run --deadlin 1m -- true":               {"there is no flag --deadlin;"},
		"run -x":                                 {"there is no flag -x;"},
		"simulate --hosts many":                  {`invalid value "many" for --hosts;`},
		"run --deadline soon --work 1s -- true":  {"--deadline", `"soon" is not a deadline`},
		"run --deadline 25:00 --work 1s -- true": {`"25:00" is not a deadline`},
		"run --deadline 1h --work 20 -- true":    {"--work", `"20" is not a duration`},
		"run --work lots --memory 512 -- true":   {`--work: "lots"`, `--memory: "512"`},
		"run --memory 1M -- true":                {"memory is 1.0 MiB"},
		"run --cpus 0 -- true":                   {"cpus is 0"},
		"run --cpus two -- true":                 {"cpus", `"two"`},
		"run --retries -1 -- true":               {"retries must be"},
		"run --finish at -- true":                {"needs a --deadline"},
		"run --finish near -- true":              {`"near"`, "by or at"},
		"run --env PACER_NOT_SET -- true":        {"PACER_NOT_SET is not set"},
		"run --input absent.txt -- true":         {"input absent.txt: no such file"},
		"run --input /dev/null -- true":          {"neither a file nor a directory"},
		"run --input a/in --input b/in -- true":  {`two inputs are named "in"`},
		"run --output ../out -- true":            {`"../out"`, "inside the working directory"},
		"run --progress input:absent -- true":    {`input "absent"`},
		"run --progress regex:( -- true":         {"progress pattern"},
		"dev --data-dir d --listen 7420":         {`--listen: "7420"`},
		"dev --data-dir d --memory lots":         {`--memory: "lots"`},
		"dev --data-dir d --max-run-time 5":      {`--max-run-time: "5"`},
	} {
		t.Run(line, func(t *testing.T) { fails(t, line, why...) })
	}
}

func TestAMissingOrBrokenClientFileIsNamed(t *testing.T) {
	alone(t)
	path := os.Getenv("PACER_CONFIG")
	fails(t, "job list", "there is no "+path, "pacer dev")
	write(t, path, "token: [", 0o600)
	fails(t, "run -- true", "reading the client file "+path)
}

func TestAnUnknownJobIsNamed(t *testing.T) {
	withCluster(t)
	for _, command := range []string{"show", "attempts", "logs", "wait", "cancel", "outputs", "extend --deadline 1h"} {
		fails(t, "job "+command+" nothing", `no such job: "nothing"`)
	}
	fails(t, "job show a/b?c", `no such job: "a/b?c"`)
}

func TestAServerThatIsDownIsPacersError(t *testing.T) {
	c, _ := withCluster(t)
	c.Stop()
	fails(t, "job list", "no server is answering", c.Config.Addresses[0])
}

func TestADeadlineInThePastIsRefusedWithAnOffer(t *testing.T) {
	withCluster(t)
	for _, deadline := range []string{"-5m", "0s", "2001-01-31T06:00:00Z", "0001-01-01T00:00:00Z"} {
		start(t, "run --work 1s --deadline "+deadline+" -- true").exits(75).says("the deadline is in the past", "earliest deadline that fits")
	}
}

func TestHelpGoesToStdoutAndExitsZero(t *testing.T) {
	alone(t)
	start(t, "").exits(0).prints("run", "plan", "job")
	start(t, "job").exits(0).prints("list", "extend")
	start(t, "run --help").exits(0).prints("--deadline", "124 if it is late")
	start(t, "job show --help").exits(0).prints("ID", "--json")
}

func TestAnIDOfDotsIsAnUnknownJob(t *testing.T) {
	withCluster(t)
	for _, id := range []string{".", ".."} {
		t.Run(id, func(t *testing.T) { fails(t, "job show "+id, "no such job") })
	}
}

func TestWhatANewcomerIsLikelyToType(t *testing.T) {
	withCluster(t)
	start(t, "--version").exits(0).prints("pacer " + version)
	start(t, "plan forecast --deadline 5m").exits(0).says("--deadline goes before the command")
	start(t, "events --after yesterday").exits(125).says("an event's ID")
}
