package bench

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

// BenchmarkLease keeps a lease busy while a crowd boots and runs beside it.
func BenchmarkLease(b *testing.B) {
	const window, length, crowd = 10 * time.Second, 60 * time.Second, 8
	t := table{{"Lease", "In its worst 10 s", "Throughout"}}
	cases := []struct {
		title   string
		rate    api.Rate
		threads int
	}{{"0.25 CPUs", 0.25, 1}, {"1 CPU", 1, 2}, {"1 CPU, used by a single thread", 1, 1}}
	for i, c := range cases {
		rate := c.rate
		b.Run(fmt.Sprint(i), func(b *testing.B) {
			var mu sync.Mutex
			var readings []controller.Reading
			h := startHost(b, pacer, "", func(_ time.Time, guests []controller.Guest, _ []controller.Setting) {
				mu.Lock()
				defer mu.Unlock()
				if i := slices.IndexFunc(guests, func(g controller.Guest) bool { return g.Lease > 0 }); i >= 0 {
					readings = append(readings, guests[i].Reading)
				}
			})
			answer, err := h.CreateLease(b.Context(), "", api.LeaseSpec{Terms: api.Terms{Rate: rate}, End: time.Now().Add(time.Hour)})
			check(b, err)
			rig.Until(b, "the lease is busy", func() bool {
				lease, err := h.Lease(b.Context(), answer.Lease.ID)
				check(b, err)
				if lease.State == api.Running && lease.CPUTime < 1 {
					check(b, h.Type(b.Context(), lease.ID, []byte(strings.Repeat("while :; do :; done &\n", c.threads))))
					time.Sleep(6 * time.Second)
				}
				return lease.CPUTime > 1
			})

			began := time.Now()
			for i := range crowd {
				spec := spin.spec(h, 1e9)
				if i%2 == 0 { // between them, these reserve nearly all that the lease has left
					spec.Deadline, spec.Work = began.Add(10*time.Minute), (h.Capacity-rate).For(10*time.Minute)/crowd*1.6
				}
				if h.submit(spec) == nil {
					b.Fatalf("guest %d of the crowd was refused", i)
				}
			}
			time.Sleep(length)

			mu.Lock()
			defer mu.Unlock()
			during := slices.DeleteFunc(slices.Clone(readings), func(r controller.Reading) bool { return r.At.Before(began) })
			share := func(from, until controller.Reading) float64 {
				return float64((until.CPU - from.CPU).Over(until.At.Sub(from.At)) / rate)
			}
			whole := share(during[0], during[len(during)-1])
			worst := whole
			for _, from := range during {
				if i := slices.IndexFunc(during, func(r controller.Reading) bool { return r.At.Sub(from.At) >= window }); i >= 0 {
					worst = min(worst, share(from, during[i]))
				}
			}
			t.add(c.title, percent(worst, 1), percent(whole, 1))
		})
	}
	publish(b, "lease", t, len(cases))
}
