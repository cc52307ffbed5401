package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

const clients = 32

// hammer has each client make its next call as soon as its last is answered. It
// returns how long each call took, sorted, and how many were made in a second.
func hammer(b *testing.B, calls int, call func(client, n int) error) (took []time.Duration, rate float64) {
	var group errgroup.Group
	var next atomic.Int64
	took, began := make([]time.Duration, calls), time.Now()
	for client := range clients {
		group.Go(func() error {
			for n := int(next.Add(1)) - 1; n < calls; n = int(next.Add(1)) - 1 {
				asked := time.Now()
				if err := call(client, n); err != nil {
					return err
				}
				took[n] = time.Since(asked)
			}
			return nil
		})
	}
	check(b, group.Wait())
	slices.Sort(took)
	return took, float64(calls) / time.Since(began).Seconds()
}

// quantile is of times that are sorted.
func quantile(times []time.Duration, q float64) string {
	seconds := times[int(q*float64(len(times)-1))].Seconds()
	if seconds >= 1 {
		return fmt.Sprintf("%.3g s", seconds)
	}
	return fmt.Sprintf("%.3g ms", seconds*1000)
}

// BenchmarkThroughput has each system store the same number of jobs, from empty.
func BenchmarkThroughput(b *testing.B) {
	const jobs = 10_000
	t := table{{"System", "Jobs a second", "Median", "99th percentile", "Against Nomad"}}
	var nomadRate float64
	b.Run("nomad", func(b *testing.B) {
		address, client := startNomad(b), &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}
		const job = `{"Job":{"ID":"job-%d","Type":"batch","TaskGroups":[{"Name":"g","Tasks":[{"Name":"t","Driver":"exec","Config":{"command":"true"}}]}]}}`
		var took []time.Duration
		took, nomadRate = hammer(b, jobs, func(_, n int) error { return post(b.Context(), client, address+"/v1/jobs", fmt.Sprintf(job, n)) })
		t.add("Nomad", fmt.Sprintf("%.0f", nomadRate), quantile(took, 0.5), quantile(took, 0.99), "")
	})
	for i, title := range []string{"Pacer", "Pacer, with its hosts also taking and starting each job"} {
		b.Run(fmt.Sprint("pacer-", i), func(b *testing.B) {
			server := rig.NewServer(b).Start()
			playHosts(b, server.JoinToken(), 100, i == 0)
			var each [clients]*api.Client
			for i := range each {
				each[i] = rig.Client(b, server.ClientFile())
			}
			took, rate := hammer(b, jobs, func(client, _ int) error {
				return accepted(each[client].Submit(b.Context(), "", api.JobSpec{Command: []string{"true"}, Deadline: time.Now().Add(time.Hour), Work: 60}))
			})
			t.add(title, fmt.Sprintf("%.0f", rate), quantile(took, 0.5), quantile(took, 0.99), fmt.Sprintf("%.1f times as many", rate/nomadRate))
		})
	}
	publish(b, "throughput", t, 3)
}

func accepted(answer api.Answer, err error) error {
	if err == nil && !answer.Accepted {
		err = errors.New("refused: " + answer.Reason)
	}
	return err
}

func post(ctx context.Context, client *http.Client, url, body string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader(body))
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	said, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, said)
	}
	return err
}

// Nomad runs as a server alone, since its client would probe for cloud metadata. Its
// look-ups are off, and any of Consul that is left goes to a server of ours.
const nomadSettings = `
data_dir = %q
bind_addr = "127.0.0.1"
log_level = "ERROR"
disable_update_check = true
disable_anonymous_signature = true
ports {
  http = %d
  rpc = %d
  serf = %d
}
advertise {
  http = "127.0.0.1"
  rpc = "127.0.0.1"
  serf = "127.0.0.1"
}
server {
  enabled = true
  bootstrap_expect = 1
}
client { enabled = false }
consul {
  address = %q
  auto_advertise = false
  server_auto_join = false
  client_auto_join = false
}
`

func startNomad(b *testing.B) (address string) {
	var ports []int
	for range 3 {
		listener, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
		check(b, err)
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
		check(b, listener.Close())
	}
	noConsul, dir := httptest.NewServer(http.NotFoundHandler()), b.TempDir()
	b.Cleanup(noConsul.Close)
	settings := filepath.Join(dir, "nomad.hcl")
	check(b, os.WriteFile(settings, fmt.Appendf(nil, nomadSettings, dir, ports[0], ports[1], ports[2], noConsul.Listener.Addr()), 0o600))

	nomad := exec.CommandContext(b.Context(), filepath.Join(os.Getenv("PACER_CONDA"), "bin", "nomad"), "agent", "-config", settings)
	nomad.Env, nomad.Stderr, nomad.SysProcAttr = []string{"CHECKPOINT_DISABLE=1"}, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(b, nomad.Start())
	b.Cleanup(func() { _ = nomad.Wait() }) // it was killed
	address = fmt.Sprint("http://127.0.0.1:", ports[0])
	rig.Until(b, "Nomad leads", func() bool {
		return post(b.Context(), http.DefaultClient, address+"/v1/namespace", `{"Name":"ready"}`) == nil
	})
	return address
}
