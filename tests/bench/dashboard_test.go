package bench

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/rest"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

// BenchmarkDashboard times pages of a server that has 100,000 unfinished jobs.
func BenchmarkDashboard(b *testing.B) {
	const jobs = 100_000
	server := rig.NewServer(b).Start()
	playHosts(b, server.JoinToken(), 1000, true)
	client := rig.Client(b, server.ClientFile())
	var submissions errgroup.Group
	submissions.SetLimit(32)
	due := time.Now().Add(24 * time.Hour)
	for i := range jobs {
		submissions.Go(func() error {
			answer, err := client.Submit(b.Context(), "", api.JobSpec{Name: fmt.Sprint("job-", i), Command: []string{"true"}, Deadline: due, Work: 600})
			if err == nil && !answer.Accepted {
				err = fmt.Errorf("job %d: %s", i, answer.Reason)
			}
			return err
		})
	}
	check(b, submissions.Wait())

	config, err := api.LoadConfig(server.ClientFile())
	check(b, err)
	secure, err := config.TLS()
	check(b, err)
	browser := rest.Dial(config.Addresses, secure, config.Token)
	defer browser.Close()
	t := table{{"Page", "Median", "Longest"}}
	for _, page := range [][2]string{{"Jobs", "/"}, {"A search", "/?q=job-77"}, {"Hosts", "/ui/hosts"}, {"`/metrics`", "/metrics"}} {
		var took []time.Duration
		for range 21 {
			began := time.Now()
			body, err := browser.Do(b.Context(), rest.Request{Method: http.MethodGet, Path: page[1]})
			check(b, err)
			_, err = io.Copy(io.Discard, body)
			body.Close()
			check(b, err)
			took = append(took, time.Since(began))
		}
		slices.Sort(took)
		t.add(page[0], quantile(took, 0.5), quantile(took, 1))
	}
	publish(b, "dashboard", t, 4)
}
