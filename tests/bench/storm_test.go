package bench

import (
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

// tenantClients returns a client for each of n new tenants.
func tenantClients(b *testing.B, server *rig.Daemon, n int) (clients []*api.Client) {
	operator := rig.Client(b, server.ClientFile())
	config, err := api.LoadConfig(server.ClientFile())
	check(b, err)
	for i := range n {
		tenant, err := operator.SetTenant(b.Context(), fmt.Sprint("tenant-", i), api.Share{})
		check(b, err)
		token, err := operator.CreateToken(b.Context(), api.Grant{Role: api.RoleTenant, Tenant: tenant.Name})
		check(b, err)
		config.Token = token.Secret
		client, err := api.NewClient(config)
		check(b, err)
		b.Cleanup(client.Close)
		clients = append(clients, client)
	}
	return clients
}

// fared is how the calm tenants were answered.
type fared struct {
	asked, accepted [3]float64 // in each third of the time
	took            []time.Duration
}

// acceptance is that of the worst third, so that a long run does not hide a bad start.
func (f *fared) acceptance() string {
	worst := 1.0
	for i := range f.asked {
		worst = min(worst, f.accepted[i]/f.asked[i])
	}
	return percent(worst, 1)
}

// offer has each tenant submit at random, whether or not it has been answered: the first at
// factor times the rate of the rest. It returns how the rest fared.
func offer(b *testing.B, tenants []*api.Client, factor float64, length time.Duration) (f fared) {
	const each = 4.0 // jobs a second
	var mu sync.Mutex
	var calls sync.WaitGroup
	rng, began, rate := rand.New(rand.NewPCG(3, 3)), time.Now(), each*(factor+float64(len(tenants)-1))
	for at := time.Duration(0); at < length; at += time.Duration(rng.ExpFloat64() / rate * float64(time.Second)) {
		tenant, work := 0, api.CPUTime(3+6*rng.Float64())
		if rng.Float64()*rate > each*factor {
			tenant = 1 + rng.IntN(len(tenants)-1)
		}
		time.Sleep(time.Until(began.Add(at)))
		calls.Go(func() {
			asked := time.Now()
			answer, err := tenants[tenant].Submit(b.Context(), "", api.JobSpec{Command: []string{fmt.Sprint(began.Add(at))}, Deadline: asked.Add(14 * time.Second), Work: work})
			if tenant == 0 {
				return
			}
			took, third := time.Since(asked), 3*at/length
			mu.Lock()
			defer mu.Unlock()
			f.took = append(f.took, took)
			f.asked[third]++
			if err == nil && answer.Accepted {
				f.accepted[third]++
			}
		})
	}
	calls.Wait()
	slices.Sort(f.took)
	return f
}

// BenchmarkStorm has one of five tenants go to a hundred times its rate.
func BenchmarkStorm(b *testing.B) {
	const warming, length = 15 * time.Second, 90 * time.Second
	// The tenants share this process. Collecting the storm's garbage would count as the others' answer time.
	defer debug.SetGCPercent(debug.SetGCPercent(1000))
	t := table{{"Broker", "Others accepted, calm", "In the storm", "Their 99th percentile, calm", "In the storm", "Server's peak memory, calm", "In the storm"}}
	for _, setting := range []string{"on", "off"} {
		b.Run(setting, func(b *testing.B) {
			server := rig.NewServer(b, "--broker", setting).Start()
			playHosts(b, server.JoinToken(), 14, false)
			tenants := tenantClients(b, server, 5)
			offer(b, tenants, 1, warming) // connections are made, and the hosts fill
			calm := offer(b, tenants, 1, length)
			before := peakMemory(b, server.PID())
			storm := offer(b, tenants, 100, length)
			b.Logf("the others' median is %s of %d answers in calm, and %s of %d in the storm",
				quantile(calm.took, 0.5), len(calm.took), quantile(storm.took, 0.5), len(storm.took))
			t.add(setting, calm.acceptance(), storm.acceptance(), quantile(calm.took, 0.99), quantile(storm.took, 0.99),
				fmt.Sprintf("%d MB", before/1e6), fmt.Sprintf("%d MB", peakMemory(b, server.PID())/1e6))
		})
	}
	publish(b, "storm", t, 2)
}
