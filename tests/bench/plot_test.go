package bench

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// point is a guest at one tick.
type point struct {
	left     time.Duration // until its deadline
	progress float64
	quota    api.Rate // its vCPUs, if it has none
}

// trace remembers every tick of every guest.
type trace struct {
	mu     sync.Mutex
	points map[api.JobID][]point
}

func newTrace() *trace { return &trace{points: map[api.JobID][]point{}} }

func (t *trace) record(now time.Time, guests []controller.Guest, settings []controller.Setting) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for i, g := range guests {
		quota := cmp.Or(settings[i].QuotaAt(now), api.Rate(g.CPUs))
		t.points[g.ID] = append(t.points[g.ID], point{g.Deadline.Sub(now), g.Progress, quota})
	}
}

func (t *trace) of(id api.JobID) []point {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.points[api.JobID(agentapi.AttemptID{Job: id, Number: 1}.String())]
}

// plot draws a one-minute job's progress and quota, which share a scale.
func plot(b *testing.B, points []point) {
	x := func(seconds float64) float64 { return 50 + 11*seconds }
	y := func(share float64) float64 { return 270 - 230*share }
	var svg strings.Builder
	svg.WriteString(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 320" font-family="sans-serif" font-size="13">` +
		`<rect width="760" height="320" fill="white"/>` + "\n")
	label := func(x, y float64, anchor, colour, text string) {
		fmt.Fprintf(&svg, `<text x="%.0f" y="%.0f" text-anchor="%s" fill="%s">%s</text>`+"\n", x, y, anchor, colour, text)
	}
	for share := 0.0; share <= 1; share += 0.25 {
		fmt.Fprintf(&svg, `<path d="M%.0f %.0fH%.0f" stroke="#ddd"/>`, x(0), y(share), x(60))
		label(x(0)-8, y(share)+4, "end", "#444", fmt.Sprint(share))
	}
	for seconds := 0.0; seconds <= 60; seconds += 10 {
		label(x(seconds), y(0)+18, "middle", "#444", fmt.Sprint(seconds))
	}
	label(x(30), y(0)+38, "middle", "#444", "seconds from submission")
	fmt.Fprintf(&svg, `<path d="M%.0f %.0fV%.0f" stroke="#444" stroke-dasharray="4"/>`, x(60), y(0), y(1.04))
	label(x(60), y(1.07), "middle", "#444", "deadline")

	line := func(at float64, name, colour string, value func(point) float64) {
		label(x(at), y(1.07), "start", colour, name)
		fmt.Fprintf(&svg, `<polyline fill="none" stroke="%s" stroke-width="2" points="`, colour)
		for _, p := range points {
			fmt.Fprintf(&svg, "%.0f,%.0f ", x(60-p.left.Seconds()), y(value(p)))
		}
		svg.WriteString(`"/>` + "\n")
	}
	line(0, "quota in CPUs (1 is no limit)", "#c4510a", func(p point) float64 { return float64(p.quota) })
	line(20, "progress", "#0b63b8", func(p point) float64 { return p.progress })
	check(b, os.WriteFile(docs+"pacing.svg", []byte(svg.String()+"</svg>\n"), 0o644))
}
