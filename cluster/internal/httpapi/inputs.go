package httpapi

import (
	"slices"
	"sync"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
)

// inputs says which blobs an attempt's host may fetch. It remembers where the outputs before each stage go, and the
// pieces of data sets, since going through them for each fetch would take time in the square of their number.
type inputs struct {
	mu     sync.Mutex
	since  time.Time
	routes map[jobStage]map[delivery]bool
	pieces map[*state.DataSet]map[api.Digest]bool
}

type jobStage struct {
	job   api.JobID
	stage int
}

type delivery struct {
	digest api.Digest
	to     int
}

// include reports whether a blob is an attempt's image, one of its inputs, or a part of its data sets or its checkpoint. The attempt must not be held.
func (in *inputs) include(view *state.View, a *model.Attempt, digest api.Digest) bool {
	if slices.ContainsFunc(dataOf(view, a), func(d *state.DataSet) bool { return in.piecesOf(d)[digest] }) {
		return true
	}
	if a.Origin != nil {
		c := view.Checkpoint(a.ID.Series, a.Origin.Checkpoint)
		return digest == a.Image.Digest || c != nil && slices.ContainsFunc(c.Blobs, func(b api.Blob) bool { return b.Digest == digest })
	}
	job := view.Jobs.Get(a.Owner)
	if job == nil || digest == a.Image.Digest {
		return digest == a.Image.Digest
	}
	task := job.Tasks[a.Task]
	if hasDigest(job.Spec.Inputs, digest) || hasDigest(job.Spec.Graph()[task.Stage].Inputs, digest) || hasDigest(view.Followed(job, task), digest) {
		return true
	}
	routes := in.routesTo(view, job, task.Stage)
	return routes[delivery{digest, task.Index}] || routes[delivery{digest, state.EveryTask}]
}

func (in *inputs) routesTo(view *state.View, job *model.Job, stage int) map[delivery]bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.expire()
	key := jobStage{job.ID, stage}
	if in.routes[key] == nil {
		in.routes[key] = map[delivery]bool{}
		for f := range view.RoutedTo(job, stage) {
			in.routes[key][delivery{f.Digest, f.To}] = true
		}
	}
	return in.routes[key]
}

// expire forgets everything once a minute. in.mu must be held.
func (in *inputs) expire() {
	if time.Since(in.since) > time.Minute {
		in.since, in.routes, in.pieces = time.Now(), map[jobStage]map[delivery]bool{}, map[*state.DataSet]map[api.Digest]bool{}
	}
}

func (in *inputs) piecesOf(d *state.DataSet) map[api.Digest]bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.expire()
	if in.pieces[d] == nil {
		in.pieces[d] = map[api.Digest]bool{}
		for _, piece := range d.Pieces {
			in.pieces[d][piece.Digest] = true
		}
	}
	return in.pieces[d]
}

// dataOf returns the data sets that an attempt reads.
func dataOf(view *state.View, a *model.Attempt) (all []*state.DataSet) {
	if len(a.Data) == 0 {
		return nil
	}
	for _, d := range view.Jobs.Get(a.Owner).Data {
		if stored := view.DataSets.Get(state.DataKey(d)); stored != nil && slices.Contains(a.Data, d.Disk()) {
			all = append(all, stored)
		}
	}
	return all
}
