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
//
// It hears of a run when that is proposed, and the stored state has it only later. A predictor
// built from the stored state could therefore miss a run, or count it twice. So each is
// built from an edition of the planner's, and then shown the runs proposed after that.
type learner struct {
	mu        sync.Mutex
	predictor *predict.Predictor
	basis     basis
	since     []lesson // that its basis lacks
}

// basis is what a predictor was built from.
type basis struct {
	proposed uint64 // the edition's
	runs     int
	fitted   bool
}

// lesson is a run, and the count of proposals with the one that stores it.
type lesson struct {
	predict.Run
	proposed uint64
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

// observe takes the runs of the command that a round has just proposed.
func (l *learner) observe(r *round, runs []state.Run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, run := range runs {
		latest := lesson{runOf(run.Run), r.proposed}
		l.predictor.Observe(latest.Run)
		l.since = append(l.since, latest)
	}
}

// adopt brings p up to date and puts it to use, unless the one in use is of a later edition.
func (l *learner) adopt(p *predict.Predictor, from basis) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if from.proposed < l.basis.proposed {
		return
	}
	l.since = slices.DeleteFunc(l.since, func(old lesson) bool { return old.proposed <= from.proposed })
	for _, later := range l.since {
		p.Observe(later.Run)
	}
	l.predictor, l.basis = p, from
}

// recall starts afresh. Until a model is fitted, each tenant's own runs speak for themselves.
func (l *learner) recall(e edition) {
	p, runs := new(predict.Predictor), runsIn(e.View)
	for _, run := range runs {
		p.Observe(run)
	}
	l.adopt(p, basis{proposed: e.proposed, runs: len(runs)})
}

// due reports whether there are runs and no fit, or they have grown by a twentieth since it.
func (l *learner) due() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.basis.runs > 0 && !l.basis.fitted || len(l.since) > l.basis.runs/20
}

// learn fits a new model, if one is due.
func (l *Leader) learn(ctx context.Context) error {
	if !l.learner.due() {
		return nil
	}
	var e edition
	if err := l.decide(ctx, func(r *round) error {
		e = r.edition()
		return nil
	}); err != nil {
		return err
	}
	fitted, runs := make(chan *predict.Predictor, 1), runsIn(e.View)
	slices.SortStableFunc(runs, func(a, b predict.Run) int { return a.At.Compare(b.At) })
	go func() { fitted <- predict.Train(runs) }() // it takes seconds, which the next leader must not wait for
	select {
	case <-ctx.Done():
	case p := <-fitted:
		l.learner.adopt(p, basis{proposed: e.proposed, runs: len(runs), fitted: true})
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

// runsOf returns the run that a result makes, if it is a job's success.
func (r *round) runsOf(result agentapi.Result) []state.Run {
	job, _ := r.Job(result.Job)
	if job.State.Final() || job.Attempt != result.Number || job.Lease != nil || result.Ending != agentapi.Exited || result.ExitCode != 0 || result.Incomplete {
		return nil
	}
	const leastSeen = 0.01 // CPU-seconds; none at all would read as unknown
	run := api.Run{
		ID: string(job.ID), Tenant: job.Tenant, Kind: kindOf(&job), CPUs: job.Spec.CPUs, SubmittedAt: job.SubmittedAt, EndedAt: r.at,
		Wall: max(0, r.at.Sub(cmp.Or(result.StartedAt, r.at)).Seconds()), CPUTime: max(leastSeen, result.CPUTime),
	}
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
