package leader

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/admission/predict"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// learner predicts work, as CPU time for each vCPU. The runs are in the state, and the
// model is not: each leader fits its own, away from the planner.
type learner struct {
	mu        sync.Mutex
	predictor *predict.Predictor
	known     int           // runs when it was last recalled or fitted
	since     []predict.Run // that have ended since a fit was begun
	recalls   int
	unfitted  bool
}

// runOf leaves out the request, which a job that needs a prediction has not made. Where
// another scheduler kept no CPU time, the wall time is the most that it can have been.
func runOf(r api.Run) predict.Run {
	run := predict.WallTime(r)
	run.Job, run.Actual = run.Unasked(), cmp.Or(float64(r.CPUTime)/float64(r.CPUs), r.Wall)
	return run
}

// runsIn returns them in the order that they ended.
func runsIn(view state.View) (runs []predict.Run) {
	for run := range view.Runs() {
		runs = append(runs, runOf(run.Run))
	}
	slices.Reverse(runs)
	return runs
}

// recall starts afresh from the state. Until a model is fitted, each tenant's own runs
// speak for themselves.
func (l *learner) recall(view state.View) {
	p, runs := new(predict.Predictor), runsIn(view)
	for _, run := range runs {
		p.Observe(run)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.predictor, l.known, l.unfitted = p, len(runs), len(runs) > 0
	l.recalls++
}

// learn fits a new model whenever the runs have grown by a twentieth.
func (l *Leader) learn(ctx context.Context) error {
	m := &l.learner
	m.mu.Lock()
	due, recalls := m.unfitted || len(m.since) > m.known/20, m.recalls
	if due {
		m.since, m.unfitted = nil, false
	}
	m.mu.Unlock()
	if !due {
		return nil
	}
	fitted, runs := make(chan *predict.Predictor, 1), runsIn(l.State.View())
	slices.SortStableFunc(runs, func(a, b predict.Run) int { return a.At.Compare(b.At) })
	go func() { fitted <- predict.Train(runs) }() // it takes seconds, which the next leader must not wait for
	select {
	case <-ctx.Done():
	case p := <-fitted:
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, run := range m.since {
			p.Observe(run)
		}
		if m.recalls == recalls {
			m.predictor, m.known = p, len(runs)
		}
	}
	return nil
}

// kindOf is what a job runs, as far as its tenant has said.
func kindOf(job *state.Job) string {
	kind := cmp.Or(job.Name, strings.TrimSpace(job.Spec.Image+" "+strings.Join(job.Spec.Command, " ")))
	return strings.ToValidUTF8(kind[:min(len(kind), api.MaxNameBytes)], "")
}

func jobOf(job *state.Job, at time.Time) predict.Job {
	return predict.Job{Tenant: job.Tenant, Kind: kindOf(job), CPUs: job.Spec.CPUs, At: at}
}

// lesson returns the run that a result makes, if it is a job's success.
func (l *Leader) lesson(r *round, result agentapi.Result) []state.Run {
	job, _ := r.Job(result.Job)
	if job.State.Final() || job.Attempt != result.Number || job.Lease != nil || result.Ending != agentapi.Exited || result.ExitCode != 0 || result.Incomplete {
		return nil
	}
	const leastSeen = 0.01 // CPU-seconds; none at all would read as unknown
	run := api.Run{
		ID: string(job.ID), Tenant: job.Tenant, Kind: kindOf(&job), CPUs: job.Spec.CPUs, SubmittedAt: job.SubmittedAt, EndedAt: r.at,
		Wall: max(0, r.at.Sub(cmp.Or(result.StartedAt, r.at)).Seconds()), CPUTime: max(leastSeen, result.CPUTime),
	}
	l.learner.mu.Lock()
	defer l.learner.mu.Unlock()
	l.learner.predictor.Observe(runOf(run))
	l.learner.since = append(l.learner.since, runOf(run))
	return []state.Run{state.NewRun(run)}
}

// predict returns the work of a job that has not run before.
func (l *Leader) predict(view state.View, job *state.Job) (api.Prediction, error) {
	const looked = 1000 // of the latest jobs, for the tenant's unfinished ones
	var unfinished []predict.Unfinished
	n := 0
	for other := range view.Latest() {
		if n++; n > looked || len(unfinished) == predict.MaxUnfinished {
			break
		}
		if other.Tenant == job.Tenant && !other.State.Final() && other.Lease == nil {
			unfinished = append(unfinished, predict.Unfinished{Job: jobOf(other, other.SubmittedAt), Started: *cmp.Or(other.StartedAt, &time.Time{})})
		}
	}
	slices.Reverse(unfinished)

	l.learner.mu.Lock()
	p := l.learner.predictor.Predict(jobOf(job, now()), unfinished)
	l.learner.mu.Unlock()
	if p.Runs < predict.LeastRuns {
		return api.Prediction{}, Invalid("a job with a deadline needs --work: the most CPU time it will take, such as 20s or 3h. "+
			"Pacer predicts that once %d of the tenant's jobs have succeeded; it has had %d", predict.LeastRuns, p.Runs)
	}
	work := func(seconds float64) api.CPUTime {
		return min(api.MaxWork, api.CPUTime(seconds*float64(job.Spec.CPUs)))
	}
	return api.Prediction{Typical: work(p.Median), Bound: work(max(1, p.Bound)), Runs: p.Runs}, nil
}

// surplusRuns returns the keys of those beyond api.MaxRuns. Every tenant keeps a few,
// so that a busy one does not push out all the others'.
func surplusRuns(view state.View) (keys []string) {
	const fewest = 20
	kept, each := 0, map[string]int{}
	for run := range view.Runs() {
		if each[run.Tenant]++; kept >= api.MaxRuns && each[run.Tenant] > fewest {
			keys = append(keys, run.Key)
		} else {
			kept++
		}
	}
	return keys
}
