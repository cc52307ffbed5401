package bench

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

// tenantClients returns a client for each of n new tenants.
func tenantClients(b *testing.B, server *rig.Dev, n int) (clients []*api.Client) {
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

// offer has each tenant submit at random, whether or not it has been answered: the first at
// factor times the rate of the rest. It returns how the rest fared.
func offer(b *testing.B, tenants []*api.Client, factor float64) (acceptance float64, took []time.Duration) {
	const length, each = 30 * time.Second, 4.0 // jobs a second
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
			answer, err := tenants[tenant].Submit(b.Context(), "", api.JobSpec{Command: []string{fmt.Sprint(at)}, Deadline: asked.Add(14 * time.Second), Work: work})
			mu.Lock()
			defer mu.Unlock()
			if tenant > 0 {
				if took = append(took, time.Since(asked)); err == nil && answer.Accepted {
					acceptance++
				}
			}
		})
	}
	calls.Wait()
	slices.Sort(took)
	return acceptance / float64(len(took)), took
}

// BenchmarkStorm has one of five tenants go to a hundred times its rate.
func BenchmarkStorm(b *testing.B) {
	t := table{{"Broker", "Others accepted, calm", "In the storm", "Their 99th percentile, calm", "In the storm", "Server's peak memory, calm", "In the storm"}}
	for _, setting := range []string{"on", "off"} {
		b.Run(setting, func(b *testing.B) {
			server := rig.NewServer(b, "--broker", setting).Start()
			playHosts(b, server.JoinToken(), 14, false)
			tenants := tenantClients(b, server, 5)
			calm, calmTook := offer(b, tenants, 1)
			before := peakMemory(b, server.PID())
			storm, stormTook := offer(b, tenants, 100)
			t.add(setting, percent(calm, 1), percent(storm, 1), quantile(calmTook, 0.99), quantile(stormTook, 0.99),
				fmt.Sprintf("%d MB", before/1e6), fmt.Sprintf("%d MB", peakMemory(b, server.PID())/1e6))
		})
	}
	publish(b, "storm", t, 2)
}
