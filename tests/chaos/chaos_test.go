// Package chaos puts real servers through faults, under load, and then checks all
// that clients and hosts were told. It needs root, and the binaries that make builds.
//
// PACER_CHAOS_SERVERS is how many servers there are. PACER_CHAOS_SEED repeats a
// run's faults, though not their timing.
package chaos

import (
	"cmp"
	"context"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/wait"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

const (
	hostCount        = 4
	clientsPerServer = 3
	lostAfter        = 2 * time.Second
	patience         = time.Minute // ends a hang, and measures nothing
)

func TestEachFaultOnce(t *testing.T) {
	rig.Isolated(t, func(t *testing.T) {
		newTrial(t, newNetwork(t), t.TempDir(), nil).run(setting(t, "PACER_CHAOS_SEED", 1), len(faults))
	})
}

// trial is a cluster, those who use it, and what they have been told.
type trial struct {
	*testing.T
	network  network
	servers  []*server
	hosts    []*host
	operator *api.Client
	load     *load
	history  *history

	dice   *rand.Rand // for the faults alone, so that a seed repeats them
	dealt  map[string]int
	leader int // as last seen
	usurps int // how often that has changed
}

func newTrial(t *testing.T, n network, blobs string, env []string) *trial {
	tr := &trial{T: t, network: n, history: newHistory(), dealt: map[string]int{}}
	tr.servers = startServers(t, n, blobs, env)
	tr.operator = rig.Client(t, tr.servers[0].file("client.yaml"))
	tr.load = &load{history: tr.history}
	return tr
}

func (t *trial) run(seed, atLeast int) {
	t.Logf("PACER_CHAOS_SEED=%d PACER_CHAOS_SERVERS=%d", seed, len(t.servers))
	t.dice = rand.New(rand.NewPCG(uint64(seed), 0))
	var hosts, clients sync.WaitGroup
	t.Cleanup(hosts.Wait)
	t.Cleanup(clients.Wait)
	for i := range hostCount {
		h := newHost(t.T, i, t.servers[0].file("join-token"), t.history)
		t.hosts = append(t.hosts, h)
		hosts.Go(func() { h.run(t.Context()) })
	}
	loading, stopLoad := context.WithCancel(t.Context())
	defer stopLoad()
	for i := range clientsPerServer * len(t.servers) {
		c := client{t.load, t.T, t.servers[i%len(t.servers)].client, rand.New(rand.NewPCG(uint64(seed), uint64(i+1)))}
		clients.Go(func() { c.run(loading) })
	}

	t.inflict(atLeast)
	stopLoad()
	clients.Wait()
	t.judge(t.settle())
}

// settle returns every job, once all have ended.
func (t *trial) settle() (jobs []api.Job) {
	for giveUp := time.Now().Add(patience); ; wait.For(t.Context(), 250*time.Millisecond) {
		jobs = t.list()
		live := slices.IndexFunc(jobs, func(j api.Job) bool { return !j.State.Final() })
		if live < 0 {
			return jobs
		}
		if time.Now().After(giveUp) {
			t.Errorf("a job is stuck: %+v", jobs[live])
			return jobs
		}
	}
}

// list returns every job, and counts as a read of each.
func (t *trial) list() []api.Job {
	began := time.Now()
	jobs := insist(t.T, func() ([]api.Job, error) { return t.operator.Jobs(t.Context()) })
	for _, job := range jobs {
		t.history.saw(began, job)
	}
	return jobs
}

// insist repeats a call until a server answers it.
func insist[T any](t *testing.T, call func() (T, error)) T {
	t.Helper()
	value, err := api.Retry(t.Context(), patience, call)
	check(t, err)
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func setting(t *testing.T, name string, otherwise int) int {
	value, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(otherwise)))
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return value
}

func between(dice *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(dice.Float64()*float64(most-least))
}
