package bench

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/admission/predict"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

// BenchmarkPrediction scores three logs of the Parallel Workloads Archive.
func BenchmarkPrediction(b *testing.B) {
	t := table{{"Log", "R², seconds", "R², log seconds", "Bound covers", "Mean bound over mean request", "R², no requests", "R², last two jobs", "Scored in"}}
	for _, name := range []string{"KTH-SP2", "CTC-SP2", "HPC2N"} {
		path := publicLog(b, "jobs/"+name+"*.swf.gz")
		score := func(flags string) (s predict.Score) {
			out, err := exec.CommandContext(b.Context(), rig.Binary(b, "pacer"), append(strings.Fields("history score --json "+flags), path)...).Output()
			check(b, err)
			check(b, json.Unmarshal(out, &s))
			return s
		}
		began := time.Now()
		with := score("")
		took, without := time.Since(began), score("--hide-requests")
		figure := func(value float64) string { return fmt.Sprintf("%.3f", value) }
		t.add(name, figure(with.R2), figure(with.LogR2), percent(with.Coverage, 1), figure(with.MeanBound/with.MeanRequest),
			figure(without.R2), figure(with.LastTwoR2), fmt.Sprintf("%.0f s", took.Seconds()))
	}
	publish(b, "prediction", t, 3)
}

// BenchmarkPredictionOfOverruns makes a site that lets jobs run past their requests, which none
// of the public logs is from. It keeps KTH's run times, and cuts its requests by a third.
func BenchmarkPredictionOfOverruns(b *testing.B) {
	runs, overran := predict.WallTimes(readLog(b, "jobs/KTH-SP2*.swf.gz").Runs), 0
	for i := range runs {
		r := &runs[i]
		r.Request /= 1.5
		if r.Request > 0 && r.Actual > r.Request {
			overran++
		}
	}
	s := predict.Judge(runs, predict.Replay(runs))
	t := table{{"Log", "Ran past the request", "R², seconds", "R², log seconds", "Bound covers", "Mean bound over mean request"}}
	t.add("KTH-SP2, requests cut by a third", percent(float64(overran)/float64(len(runs)), 1), fmt.Sprintf("%.3f", s.R2), fmt.Sprintf("%.3f", s.LogR2),
		percent(s.Coverage, 1), fmt.Sprintf("%.3f", s.MeanBound/s.MeanRequest))
	publish(b, "overruns", t, 1)
}
