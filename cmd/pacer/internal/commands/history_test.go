package commands

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/internal/clustertest"
)

func writeLog(t *testing.T) {
	log := "; UnixStartTime: 1000000\n"
	for i := range 20 {
		log += fmt.Sprintf("%d %d 0 100 1 -1 -1 1 600 -1 1 7 1 -1 1 -1 -1 -1\n", i+1, 1000*i)
	}
	write(t, "site.swf", log+"21 30000 0 -1 1 -1 -1 1 600 -1 1 7 1 -1 1 -1 -1 -1\n", 0o644)
}

func TestAnImportedLogLetsAJobDoWithoutItsWork(t *testing.T) {
	withCluster(t)
	writeLog(t)
	start(t, "plan --deadline 1h -- model").exits(125).says("needs --work")
	start(t, "history import site.swf --tenant default").exits(0).says("site.swf:22: skipped: the run time").prints("added 20 jobs", "no CPU time for 20")
	start(t, "history import site.swf --tenant default").exits(0).prints("added 0 jobs; 20 known already")
	start(t, "plan --deadline 1h -- model").exits(0).prints("latest 20 jobs: typically 1m40s, and up to 2m20s")
}

func TestALogIsScoredWithNoServer(t *testing.T) {
	alone(t)
	writeLog(t)
	has(t, printed[object](start(t, "history score site.swf --json --predictions out.csv").exits(0)), "r2 log_r2", object{"jobs": 18.0, "coverage": 1.0})
	if rows := strings.Fields(read(t, "out.csv")); len(rows) != 19 || rows[0] != "job,actual,mean,median,bound" || rows[1] != "3,100.00,100.00,100.00,320.00" {
		t.Errorf("%q", rows)
	}
}

func TestASacctLogIsImportedOnceHoweverItWasSaved(t *testing.T) {
	withCluster(t)
	write(t, "jobs.txt", `JobID|JobName|User|Comment|Submit|End|Elapsed|NCPUS
1|fit
model|ann||2024-01-01|2024-01-02|01:00:00|2
2|fit|2|ann||2024-01-01|2024-01-02|01:00:00|2
`, 0o644)
	start(t, "history import jobs.txt").exits(0).prints("added 1 job;", "1 row skipped").
		says("jobs.txt:2: read as one row up to line 3", "jobs.txt:4: skipped: a field holds a separator")
	write(t, "jobs.csv", `JobID,JobName,User,Comment,Submit,End,Elapsed,NCPUS
1.0,"fit
model",ann,,2024-01-01,2024-01-02,1:00:00,2.0
2.0,fit|2,ann,,2024-01-01,2024-01-02,1:00:00,2.0
`, 0o644)
	start(t, "history import jobs.csv").exits(0).prints("added 1 job; 1 known already", "0 rows skipped")
}

func TestImportedOutagesShowInHostsPlansAndJobs(t *testing.T) {
	c, _ := withCluster(t)
	c.AddHost()
	log := "Host;Down;Up\ngone;2020-01-01 10:00;2020-01-01 11:00\nhost-1;yesterday;\n"
	for day := range 6 {
		down := time.Now().AddDate(0, 0, -day-1).Format(time.RFC3339)
		log += fmt.Sprintf("host-1;%s;%[1]s\n", down)
	}
	write(t, "outages.csv", log+"host-1;2999-01-01;\n", 0o644)
	start(t, "history import outages.csv --tenant default").exits(125).says("leave out --tenant")
	start(t, "plan --deadline 1h --work 1s -- model").exits(0).prints("no host has a failure on record")
	start(t, "history import outages.csv").exits(0).says("outages.csv:3: skipped", "outages.csv:10: skipped: the outage begins in the future").
		prints("added 7 outages", "1 of the log's outages ended over 1095 days ago", `lacks 1 of the log's hosts, such as "gone"`)
	start(t, "history import outages.csv").exits(0).prints("added 0 outages; 7 known already")
	start(t, "history score outages.csv").exits(125).says("is a log of outages")
	start(t, "host list").exits(0).prints("(6 failures) repeat offender", "(0 failures)")
	start(t, "plan --deadline 48h --work 10h -- model").exits(0).prints("chance of finishing undisturbed, on number 1 of 2")
	start(t, "job show", string(c.Accept(clustertest.Due(time.Hour, 1)).ID)).exits(0).prints("number 2 of 2", "it is small")
}

func TestALogIsSimulatedWithNoServer(t *testing.T) {
	alone(t)
	writeLog(t)
	const line = "simulate --jobs site.swf --hosts 2 --cpus 2 "
	has(t, printed[object](start(t, line+"--json --without Broker").exits(0)), "utilization mean_wait_seconds lost_cpu_seconds", object{"jobs": 20.0, "accepted": 20.0, "on_time": 20.0})
	must(t, os.Rename("site.swf", "<b>.swf"))
	start(t, "simulate --jobs <b>.swf --hosts 1 --cpus 1 --best-effort --page out.html").exits(0).prints("20 of 20 (100.00%)", "1 host of 1 CPU\n")
	if page := read(t, "out.html"); strings.Count(page, "<svg") != 4 || !strings.Contains(page, "&lt;b&gt;.swf") {
		t.Error(page)
	}
	start(t, line+"--without luck").exits(125).says(`"luck" is not one of`)
	start(t, line+"--load 600").exits(125).says("the load is 600")
	start(t, "simulate --jobs site.swf --cpus 2").exits(125).says("--hosts is missing")
}

func TestAnOutputReplacesNeitherALogNorAPipe(t *testing.T) {
	alone(t)
	writeLog(t)
	must(t, syscall.Mkfifo("pipe", 0o600))
	for _, line := range []string{"simulate --jobs site.swf --hosts 2 --cpus 2 --page", "history score site.swf --predictions"} {
		start(t, line, "./site.swf").exits(125).says("would overwrite the log site.swf")
		start(t, line, "pipe").exits(125).says("not a regular file")
		start(t, line, "absent/out").exits(125).says("a directory that exists")
	}
}
