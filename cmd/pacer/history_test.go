package main

import (
	"fmt"
	"strings"
	"testing"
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
	start(t, "history import site.swf --tenant default").exits(0).prints("added 0 jobs; 20 were known")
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
