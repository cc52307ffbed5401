package leader

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/pacer-vm/pacer/admission/predict"
	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
)

// learner predicts work, as CPU time for each vCPU. The runs are in the state, and the model is
// not: each leader fits its own, beside the scheduler.
//
// A predictor is built from a view, which takes time, and runs are stored meanwhile. So each is
// then shown the runs whose version is above that view's, and sees every run exactly once.
type learner struct {
	mu        sync.Mutex
	predictor *predict.Predictor
	basis     basis
	since     []versionedRun // that its basis lacks
}

// basis is what a predictor was built from.
type basis struct {
	version uint64
	runs    int
	fitted  bool
}

type versionedRun struct {
	predict.Run
	version uint64
}

// runOf leaves out the request, which a job that needs a prediction has not made. Where
// another scheduler kept no CPU time, the wall time is the most that it can have been.
func runOf(r api.Run) predict.Run {
	run := predict.WallTime(r)
	run.Job, run.Actual = run.Unasked(), cmp.Or(float64(r.CPUTime)/float64(r.CPUs), r.Wall)
	return run
}

// runsIn returns them in the order that they ended.
func runsIn(view *state.View) (runs []predict.Run) {
	for run := range view.Runs.All() {
		runs = append(runs, runOf(run.Run))
	}
	return runs
}

// observe takes a run that has been stored at a version.
func (l *learner) observe(run *state.Run, version uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if version > l.basis.version {
		latest := versionedRun{runOf(run.Run), version}
		l.predictor.Observe(latest.Run)
		l.since = append(l.since, latest)
	}
}

// adopt brings p up to date and puts it to use, unless the one in use is of a later view.
func (l *learner) adopt(p *predict.Predictor, from basis) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if from.version < l.basis.version {
		return
	}
	l.since = slices.DeleteFunc(l.since, func(old versionedRun) bool { return old.version <= from.version })
	for _, later := range l.since {
		p.Observe(later.Run)
	}
	l.predictor, l.basis = p, from
}

// rebuild starts afresh. Until a model is fitted, each tenant's own runs speak for themselves.
func (l *learner) rebuild(view *state.View) {
	p, runs := new(predict.Predictor), runsIn(view)
	for _, run := range runs {
		p.Observe(run)
	}
	l.adopt(p, basis{version: view.Version, runs: len(runs)})
}

// due reports whether there are runs and no fit, or they have grown by a twentieth since it.
func (l *learner) due() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.basis.runs > 0 && !l.basis.fitted || len(l.since) > l.basis.runs/20
}

// fitPredictions fits a new model, if one is due.
func (l *Leader) fitPredictions(ctx context.Context) error {
	if !l.learner.due() {
		return nil
	}
	view := l.Store.View()
	fitted, runs := make(chan *predict.Predictor, 1), runsIn(view)
	slices.SortStableFunc(runs, func(a, b predict.Run) int { return a.At.Compare(b.At) })
	go func() { fitted <- predict.Train(runs) }() // it takes seconds, which the next leader must not wait for
	select {
	case <-ctx.Done():
	case p := <-fitted:
		l.learner.adopt(p, basis{version: view.Version, runs: len(runs), fitted: true})
	}
	return nil
}

// predictIn predicts a task that has not run before, beside its tenant's unfinished jobs in a view.
func (l *learner) predictIn(view *state.View) scheduler.Predict {
	return func(job *model.Job, stage, vCPUs int) (api.Prediction, error) {
		unfinished := unfinishedOf(view, job.Tenant)
		l.mu.Lock()
		p := l.predictor.Predict(predict.Job{Tenant: job.Tenant, Kind: job.Kind(stage), CPUs: vCPUs, At: now()}, unfinished)
		l.mu.Unlock()
		if p.Runs < predict.LeastRuns {
			return api.Prediction{}, reject.Invalid("a job with a deadline needs --work or --duration: the most CPU time or wall time that it will take, such as 20s or 3h. "+
				"Pacer predicts that once %d of the tenant's jobs have succeeded; it has had %d", predict.LeastRuns, p.Runs)
		}
		work := func(seconds float64) api.CPUTime { return min(api.MaxWork, api.CPUTime(seconds*float64(vCPUs))) }
		return api.Prediction{Typical: work(p.Median), Bound: work(max(1, p.Bound)), Runs: p.Runs}, nil
	}
}

// unfinishedOf returns those of a tenant's among the latest jobs, oldest first.
func unfinishedOf(view *state.View, tenant string) (unfinished []predict.Unfinished) {
	left := 1000
	for job := range view.NewestJobs() {
		if left == 0 || len(unfinished) == predict.MaxUnfinished {
			break
		}
		left--
		if job.Tenant == tenant && !job.State.Final() {
			known := predict.Job{Tenant: tenant, Kind: job.Kind(0), CPUs: job.Spec.CPUs, At: job.At}
			unfinished = append(unfinished, predict.Unfinished{Job: known, Started: job.StartedAt})
		}
	}
	slices.Reverse(unfinished)
	return unfinished
}
