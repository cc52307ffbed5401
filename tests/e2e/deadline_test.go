package e2e

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

// count does about a CPU-second of work under emulation, and reports as it goes.
var count = sh(`for i in $(seq 50); do for j in $(seq 300); do :; done; echo $i/50 >$PACER_PROGRESS; done`)

func TestADeadline(t *testing.T) {
	onOneHost(t, map[string]func(tenant){
		"to finish at slows the guest": func(t tenant) {
			spin := "--input " + rig.Binary(t, "spin")
			job := t.job(anyCode, "run --finish at --deadline 30s --work 6s "+spin, "./spin", "800")
			ran := job.FinishedAt.Sub(*job.StartedAt)
			if job.State != api.Succeeded || job.Deadline.Sub(*job.FinishedAt) > 15*time.Second || job.CPUTime.Over(ran) > 0.5 {
				t.Errorf("it used %s in %s: %+v", job.CPUTime, ran, job)
			}
		},
		"that cannot be kept is refused, with one that can": func(t tenant) {
			t.wantText(t.pacer(75, "run --deadline 10s --work 1m", "true").stderr, "refused: 1m of work cannot finish", "earliest deadline")
			var d api.Decision
			if err := json.Unmarshal([]byte(t.pacer(75, "plan --json --deadline 10s --work 1m", "true").stdout), &d); err != nil || d.EarliestDeadline == nil {
				t.Fatalf("%+v, %v", d, err)
			}
			t.pacer(0, "run --work 1m --deadline "+d.EarliestDeadline.Format(time.RFC3339), "true")
		},
		"that is missed lets the job run on, and is not promised again": func(t tenant) {
			job := t.job(124, "run --deadline 15s --work 2s", "sleep", "15")
			if job.State != api.Succeeded || *job.OnTime || job.Cause == nil || job.LimitedBy != api.LimitSpan {
				t.Errorf("%+v", job)
			}
			t.wantText(t.pacer(0, "job show "+string(job.ID)).stdout, "limited by", "peak use", "next time")
			t.pacer(75, "plan --deadline 15s --work 2s", "sleep", "15")
			t.wantText(t.pacer(0, "plan --deadline 5m --work 2s", "sleep", "15").stdout, "assumes: ", "idle for up to")
		},
		"counts a declared duration": func(t tenant) {
			t.wantText(t.pacer(75, "run --deadline 1m --duration 2m --work 1s", "sleep", "2").stderr, "it also waits for 1m59s")
			t.pacer(0, "run --deadline 5m --duration 10s", "sleep", "2")
		},
		"that is missed kills the job, if it asked": func(t tenant) {
			t.wantText(t.pacer(124, "run --deadline 15s --work 1s --on-late kill", "sleep", "1000").stderr, "killed at its deadline")
		},
		"can be extended": func(t tenant) {
			id := t.detach("--deadline 15s --work 1s --on-late kill", "sleep", "16")
			t.pacer(75, "job extend --deadline 1ms "+id)
			t.pacer(0, "job extend --deadline 5m "+id)
			t.pacer(0, "job wait "+id)
		},
		"of a repeated job needs less reserved": func(t tenant) {
			const run = " --deadline 10m --work 1m"
			t.pacer(0, "run"+run, count...)
			t.wantText(t.pacer(0, "plan"+run, count...).stdout, "needs less than the 1m declared")
		},
	})
}
