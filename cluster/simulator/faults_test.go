package simulator

import (
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"hash"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/format"
	"github.com/pacer-vm/pacer/cluster/internal/scheduler"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

var seeds = flag.Uint64("seeds", 8, "how many clusters to simulate under faults")

// To replay one: go test ./cluster/simulator -run 'UnderFaults/seed=70$' -seeds 100 -v
func TestAClusterKeepsItsInvariantsUnderFaults(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			w := playFaults(t, seed)
			t.Logf("%d steps, and these faults: %v", w.steps, w.faults)
		})
	}
}

func TestASeedReplaysEveryEntryOfTheLog(t *testing.T) {
	logOf := func(seed uint64) string { return string(playFaults(t, seed).log.Sum(nil)) }
	if first := logOf(1); first != logOf(1) || first == logOf(2) {
		t.Error("the log does not follow from the seed")
	}
}

const (
	faultyTime  = 15 * time.Minute
	faultyHosts = 4
)

// faultyWorld is a medium that loses, repeats and delays messages, and whose leaders fall.
type faultyWorld struct {
	*cluster
	t        *testing.T
	launches launches

	replica *state.State // has what is stored, by way of the stored format
	pending []entry      // decided, and not stored yet
	log     hash.Hash
	cutOff  map[*host]time.Time // until when

	accepted []api.JobID
	steps    int
	faults   map[string]int
}

type entry struct {
	text   []byte
	stored func()
}

// playFaults runs a cluster under faults, and then without until all its work has ended.
func playFaults(t *testing.T, seed uint64) *faultyWorld {
	set := settings{rng: rand.New(rand.NewPCG(seed, 0)), heartbeat: 2 * time.Second, stragglers: 0.05, carriesOn: true}
	c := newCluster(epoch, state.New().Freeze(), set, newLedger(epoch, epoch.Add(faultyTime), 1))
	w := &faultyWorld{cluster: c, t: t, launches: launches{}, replica: state.New(), log: sha256.New(), cutOff: map[*host]time.Time{}, faults: map[string]int{}}
	c.medium = w
	for range faultyHosts {
		c.addHost(4, 2*api.GiB, 2, watched{settled{cpus: 4}, w})
	}
	w.every(15*time.Second, w.submitJob)
	w.every(5*time.Minute, w.createLease)
	w.every(2*time.Minute, w.cancelJob)
	w.every(2*time.Minute, w.extendJob)
	w.every(3*time.Minute, w.drainHost)
	w.every(4*time.Minute, w.crashHost)
	w.every(4*time.Minute, w.cutOffHost)
	w.every(time.Minute, w.changeLeader)

	c.play(func() bool {
		return c.now.After(epoch.Add(2*faultyTime)) || !w.faulty() && len(w.pending) == 0 && w.idle()
	})
	for series := range w.replica.Attempts.All() {
		if a := series[len(series)-1]; a.Live() {
			t.Errorf("long after the last fault, this has not ended: %+v", a)
		}
	}
	for _, id := range w.accepted {
		if !w.replica.Jobs.Has(id) && !w.replica.Leases.Has(id) {
			t.Errorf("%s was accepted, and is not stored", id)
		}
	}
	if !bytes.Equal(w.snapshot(w.view()), w.snapshot(c.scheduler.Current())) {
		t.Error("the log does not add up to the leader's state")
	}
	return w
}

func (w *faultyWorld) faulty() bool { return w.now.Before(epoch.Add(faultyTime)) }

func (w *faultyWorld) idle() bool {
	return len(w.jobs) == 0 && !slices.ContainsFunc(w.hosts, func(h *host) bool { return len(h.guests) > 0 || len(w.replica.On(h.id).Attempts) > 0 })
}

func (w *faultyWorld) check(err error) {
	if err != nil {
		w.t.Fatalf("at %s: %v", w.now.Sub(epoch), err)
	}
}

func (w *faultyWorld) upTo(most time.Duration) time.Duration {
	return time.Duration(w.rng.Int64N(int64(most)))
}

// every does something at random times, so far apart on average, while there are faults.
func (w *faultyWorld) every(mean time.Duration, do func()) {
	w.at(w.now.Add(time.Duration(w.rng.ExpFloat64()*float64(mean))), func() {
		if w.faulty() {
			do()
			w.every(mean, do)
		}
	})
}

func (w *faultyWorld) view() *state.View { return &w.replica.View }

func (w *faultyWorld) carry(h *host, deliver func()) {
	copies := 1
	switch chance := w.rng.Float64(); {
	case w.now.Before(w.cutOff[h]):
		return
	case !w.faulty():
	case chance < 0.1:
		w.faults["lost message"]++
		return
	case chance < 0.2:
		w.faults["repeated message"]++
		copies++
	}
	for range copies {
		w.at(w.now.Add(w.upTo(3*time.Second)), deliver)
	}
}

func (w *faultyWorld) commit(ops []state.Op, stored func()) {
	w.steps++
	var text bytes.Buffer
	if len(ops) > 0 {
		w.check(checkState(w.now, w.scheduler.Current()))
		w.check(format.Write(&text, format.Header{}, slices.Values(ops)))
	}
	w.pending = append(w.pending, entry{text.Bytes(), stored})
	w.at(w.now.Add(w.upTo(time.Second)), w.storeNext)
}

func (w *faultyWorld) storeNext() {
	if len(w.pending) == 0 {
		return
	}
	next := w.pending[0]
	w.pending = w.pending[1:]
	if len(next.text) > 0 {
		w.log.Write(next.text)
		_, err := format.Read(bytes.NewReader(next.text), func(op state.Op) {
			w.check(checkOp(w.view(), op))
			w.replica.Apply(op)
		})
		w.check(err)
	}
	next.stored()
}

func (w *faultyWorld) snapshot(view *state.View) []byte {
	var text bytes.Buffer
	w.check(format.WriteSnapshot(&text, view))
	return text.Bytes()
}

// changeLeader loses the end of the log, and has a server that starts from a snapshot take over.
func (w *faultyWorld) changeLeader() {
	if w.replica.Hosts.Len() < faultyHosts {
		return // a host whose joining is lost would have to ask again
	}
	w.faults["change of leader"]++
	for range w.rng.IntN(len(w.pending) + 1) {
		w.storeNext()
	}
	w.pending = nil
	view, _, err := format.ReadSnapshot(bytes.NewReader(w.snapshot(w.view())))
	w.check(err)
	w.replica = view.Fork()
	w.lead(view)
}

func (w *faultyWorld) anyHost() *host { return w.hosts[w.rng.IntN(len(w.hosts))] }

func (w *faultyWorld) crashHost() {
	w.faults["crashed host"]++
	h := w.anyHost()
	h.fail()
	w.at(w.now.Add(w.upTo(3*lostAfter)), h.restart)
}

// cutOffHost leaves its guests running.
func (w *faultyWorld) cutOffHost() {
	w.faults["cut-off host"]++
	w.cutOff[w.anyHost()] = w.now.Add(w.upTo(3 * lostAfter))
}

func (w *faultyWorld) drainHost() {
	h := w.anyHost()
	decide(w.cluster, scheduler.Drain{Name: h.id}, nil)
	var resume func()
	resume = func() { // the request may be lost with its leader
		decide(w.cluster, scheduler.Drain{Name: h.id, Resume: true}, nil)
		if w.faulty() {
			w.at(epoch.Add(faultyTime), resume)
		}
	}
	w.at(w.now.Add(w.upTo(3*time.Minute)), resume)
}

func (w *faultyWorld) submitJob() {
	work := api.CPUTime(10 + 80*w.rng.Float64())
	spec := api.JobSpec{Command: []string{"run", fmt.Sprint(w.rng.IntN(20))}, Work: work, CPUs: 1 + w.rng.IntN(2), Retries: new(w.rng.IntN(3))}
	if *spec.Retries > 0 {
		spec.Checkpoint = api.Checkpointing(15 * time.Second)
	}
	if w.rng.IntN(4) == 0 {
		spec.Stages = []api.Stage{{Name: "a", Tasks: 3}, {Name: "b", Tasks: 3, Follows: []string{"a"}}, {Name: "c", After: []string{"b"}}}
	}
	if w.rng.IntN(5) > 0 {
		spec.Deadline = w.now.Add(time.Duration(1+len(spec.Stages)) * (work.At(1) + w.upTo(3*time.Minute)))
		spec.OnLate = []api.OnLate{api.OnLateContinue, api.OnLateKill}[w.rng.IntN(2)]
	}
	draft, err := scheduler.NewDraft(w.view(), w.nextSubmission(api.DefaultTenant), spec, noPrediction)
	w.check(err)
	programs := make([]Program, len(draft.Job.Tasks))
	for i := range programs {
		programs[i] = Steady(work * api.CPUTime(0.4+0.8*w.rng.Float64()))
	}
	submitted := w.submit(draft, programs)
	w.at(w.now.Add(time.Second), func() {
		if submitted.Accepted {
			w.accepted = append(w.accepted, draft.Job.ID)
		}
	})
}

func (w *faultyWorld) createLease() {
	request := scheduler.CreateLease{Submission: w.nextSubmission(api.DefaultTenant)}
	w.submitted++
	request.Spec.Rate, request.Spec.Start = 0.5, w.now.Add(w.upTo(time.Minute))
	request.Spec.End = request.Spec.Start.Add(time.Minute + w.upTo(5*time.Minute))
	decide(w.cluster, request, func(v scheduler.Verdict) {
		if v.Accepted {
			w.accepted = append(w.accepted, v.ID)
		}
	})
}

// recentJob may be a lease, or have ended.
func (w *faultyWorld) recentJob() api.JobID {
	if len(w.accepted) == 0 {
		return ""
	}
	return w.accepted[len(w.accepted)-1-w.rng.IntN(min(8, len(w.accepted)))]
}

func (w *faultyWorld) cancelJob() { decide(w.cluster, scheduler.Cancel{ID: w.recentJob()}, nil) }

func (w *faultyWorld) extendJob() {
	decide(w.cluster, scheduler.Extend{Job: w.recentJob(), Deadline: w.now.Add(w.upTo(10 * time.Minute))}, nil)
}

// watched records every guest that a host starts.
type watched struct {
	settled
	world *faultyWorld
}

func (w watched) launch(g *guest) {
	w.world.check(w.world.launches.add(g.attempt))
	if move := g.move(); move != 0 {
		w.world.faults["completed move"]++
		w.world.check(checkOnlyCopy(w.world.hosts, g))
	} else if g.attempt.Origin != nil {
		w.world.faults["resumed guest"]++
	}
	w.settled.launch(g)
}
