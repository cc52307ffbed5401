package checkpoint

import (
	"math"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
)

func TestTheInterval(t *testing.T) {
	const day = 24 * time.Hour
	for name, c := range map[string]struct {
		change func(*Guest)
		want   time.Duration
	}{
		"Young's":                   {func(*Guest) {}, 2 * time.Hour},
		"a host four times as bad":  {func(g *Guest) { g.Hazard *= 4 }, time.Hour},
		"a fleet with no failure":   {func(g *Guest) { g.Hazard = 0 }, 3*time.Hour + 28*time.Minute},
		"four times the cost":       {func(g *Guest) { g.Cost *= 4 }, 4 * time.Hour},
		"little slack":              {func(g *Guest) { g.Slack = 2 * time.Hour }, 58*time.Minute + 30*time.Second},
		"none":                      {func(g *Guest) { g.Slack = 0 }, 30 * time.Minute},
		"about to end":              {func(g *Guest) { g.Left = 30 * time.Minute }, Never},
		"a host that always fails":  {func(g *Guest) { g.Hazard = 100 }, 1000 * time.Second},
		"off":                       {func(g *Guest) { g.Setting = api.CheckpointOff }, Never},
		"the tenant's own":          {func(g *Guest) { g.Setting = api.Checkpointing(time.Minute) }, time.Minute},
		"an allowance for two more": {func(g *Guest) { g.Allowance = 20 }, 8 * time.Hour},
		"one that is spent":         {func(g *Guest) { g.Allowance = 9 }, Never},
	} {
		g := Guest{Hazard: 1.0 / 30, Cost: 10, Rate: 1, Left: day, Slack: Never, Allowance: Unlimited}
		c.change(&g)
		if got := g.Interval(); (got - c.want).Abs() > time.Minute {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func TestAShortJobHasNoAllowanceUnlessItAsks(t *testing.T) {
	const size = 400 * api.MiB // 5 CPU-seconds
	for _, c := range []struct {
		setting api.Checkpointing
		span    time.Duration
		want    api.CPUTime
	}{
		{api.CheckpointAuto, 10 * time.Minute, 0}, {api.CheckpointAuto, time.Hour, 36}, {api.CheckpointOff, time.Hour, 0},
		{api.Checkpointing(4 * time.Minute), 10 * time.Minute, 10},
	} {
		if got := Allowance(c.setting, api.Rate(1).For(c.span), c.span, size); math.Abs(float64(got-c.want)) > 1e-9 {
			t.Errorf("%s for %s: %s", c.setting, c.span, got)
		}
	}
}
