package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

// randomJob is due in one to six hours, and needs a share of each vCPU until then.
func randomJob(n, cpus int, least float64) api.JobSpec {
	const most = 0.9
	rng := rand.New(rand.NewPCG(uint64(n), uint64(cpus)))
	due, share := time.Hour+time.Duration(rng.Int64N(int64(5*time.Hour))), least+(most-least)*rng.Float64()
	return api.JobSpec{Command: []string{"model", fmt.Sprint(n)}, CPUs: cpus, Deadline: time.Now().Add(due), Work: api.Rate(share * float64(cpus)).For(due)}
}

// BenchmarkScale fills a real server, and then asks it how long its decisions take.
func BenchmarkScale(b *testing.B) {
	t := table{{"Hosts", "Live jobs", "Acceptance, median", "Acceptance, 99th", "Refusal, median", "Refusal, 99th", "Server's peak memory"}}
	for _, hosts := range []int{500, 5000} {
		b.Run(fmt.Sprint(hosts), func(b *testing.B) {
			server, jobs := rig.NewServer(b).Start(), 20*hosts
			playHosts(b, server.JoinToken(), hosts, false)
			client := rig.Client(b, server.ClientFile())
			submit := func(spec api.JobSpec) (api.Answer, error) {
				key := fmt.Sprint(spec.Command, spec.CPUs)
				return api.Retry(b.Context(), time.Minute, func() (api.Answer, error) { return client.Submit(b.Context(), key, spec) })
			}
			hammer(b, jobs, func(_, n int) error {
				return accepted(submit(randomJob(n, 1, 0.4)))
			})

			took := map[bool][]time.Duration{}
			for n := jobs; n < jobs+1500; n++ {
				spec := randomJob(n, 1, 0.4)
				if n%3 == 0 {
					spec = randomJob(n, 16, 0.7)
				}
				answer, err := submit(spec)
				check(b, err)
				if !answer.Accepted && answer.EarliestDeadline == nil {
					b.Fatalf("there is no counter-offer: %s", answer.Reason)
				}
				took[answer.Accepted] = append(took[answer.Accepted], time.Duration(answer.Took*float64(time.Second)))
			}
			shown, err := client.Hosts(b.Context())
			check(b, err)
			if slices.ContainsFunc(shown, func(h api.Host) bool { return h.State != api.HostReady }) {
				b.Fatal("some hosts are not ready, so they were not searched")
			}
			yes, no := slices.Sorted(slices.Values(took[true])), slices.Sorted(slices.Values(took[false]))
			t.add(fmt.Sprint(hosts), fmt.Sprint(jobs), quantile(yes, 0.5), quantile(yes, 0.99), quantile(no, 0.5), quantile(no, 0.99), fmt.Sprintf("%d MB", peakMemory(b, server.PID())/1e6))
		})
	}
	publish(b, "scale", t, 2)
}

// BenchmarkFailover times a client from the loss of the leader until its next job is accepted.
func BenchmarkFailover(b *testing.B) {
	const turns = 10
	servers := rig.StartCluster(b, 3)
	playHosts(b, servers[0].JoinToken(), 3, false)
	client := rig.Client(b, servers[0].ClientFile())
	submit := func() {
		err := accepted(api.Retry(b.Context(), time.Minute, func() (api.Answer, error) {
			return client.Submit(b.Context(), "", api.JobSpec{Command: []string{"true"}, Deadline: time.Now().Add(time.Hour), Work: 1})
		}))
		check(b, err)
	}
	t := table{{"The leader is", "Median", "Longest"}}
	for _, fault := range []struct {
		title  string
		signal syscall.Signal
	}{{"Killed", syscall.SIGKILL}, {"Frozen, as if its machine had died", syscall.SIGSTOP}} {
		var gaps []time.Duration
		for range turns {
			leader := rig.Leader(b, servers)
			time.Sleep(time.Second) // for every host to be heard
			submit()
			check(b, syscall.Kill(leader.PID(), fault.signal))
			lost := time.Now()
			submit()
			gaps = append(gaps, time.Since(lost))
			leader.Signal(syscall.SIGKILL)
			leader.Start()
		}
		t.add(fault.title, fmt.Sprintf("%.2f s", median(gaps)), fmt.Sprintf("%.2f s", slices.Max(gaps).Seconds()))
	}
	publish(b, "failover", t, 2)
}
