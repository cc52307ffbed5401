package reliability

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func ago(days float64) time.Time { return now.Add(-time.Duration(days * float64(day))) }

// host has been watched for so many days, and was down for a minute so many days ago.
func host(watched float64, failed ...float64) Record {
	r := Record{Since: ago(watched)}
	for _, d := range failed {
		r.Outages = append(r.Outages, Outage{ago(d), ago(d).Add(time.Minute)})
	}
	return r
}

// simulate draws a fleet that has run for so many days. Its frailties have a variance of
// 1/precision, or none if that is 0. Each host starts as if repaired, which its record does not show.
func simulate(seed uint64, hosts int, watched, shape, scale float64, precision int) []Record {
	rng := rand.New(rand.NewPCG(seed, 1))
	fleet := make([]Record, hosts)
	for i := range fleet {
		frailty := 1.0
		for range precision {
			frailty += (rng.ExpFloat64() - 1) / float64(precision)
		}
		var failed []float64
		for left := watched; left > 0; {
			failed = append(failed, left)
			left -= math.Pow(rng.ExpFloat64()/(frailty*scale)+math.Pow(ageAtRepair, shape), 1/shape) - ageAtRepair
		}
		fleet[i] = host(watched, failed[1:]...)
	}
	return fleet
}

func rate(m Model, r Record) float64 { return m.Of(now, r).Rate(now) }

func near(got, want, share float64) bool { return math.Abs(got-want) <= share*want }

func TestFitRecoversParameters(t *testing.T) {
	for _, c := range []struct {
		shape, scale float64
		precision    int
	}{{0.5, 0.15, 2}, {0.7, 0.05, 1}, {0.95, 0.02, 4}} {
		m := Fit(now, simulate(1, 1000, 1000, c.shape, c.scale, c.precision))
		if !near(m.shape, c.shape, 0.1) || !near(m.scale, c.scale, 0.25) || !near(m.precision, float64(c.precision), 0.5) {
			t.Errorf("%+v: got shape %.2f, scale %.3f, precision %.1f", c, m.shape, m.scale, m.precision)
		}
	}
}

func TestSurvivalIsCalibrated(t *testing.T) {
	fleet := simulate(2, 3000, 500, 0.6, 0.08, 2)
	then := ago(30)
	m := Fit(then, fleet)
	var predicted, actual float64
	for _, r := range fleet {
		predicted += 1 - m.Of(then, r).Survival(then, now)
		if slices.ContainsFunc(r.Outages, func(o Outage) bool { return o.Down.After(then) }) {
			actual++
		}
	}
	if !near(predicted, actual, 0.1) {
		t.Errorf("predicted that %.0f hosts would fail, and %.0f did", predicted, actual)
	}
}

func TestNoKnownFailure(t *testing.T) {
	for _, m := range []Model{{}, Fit(now, nil), Fit(now, []Record{host(0), host(100), host(5000, 4000)})} {
		e := m.Of(now, host(100))
		if e != (Estimate{}) || e.Rate(now) != 0 || e.Survival(now, ago(-100)) != 1 {
			t.Errorf("got %+v", e)
		}
	}
}

func TestTimeWithoutFailureCounts(t *testing.T) {
	failing := []Record{host(100, 80, 30), host(100, 50)}
	alone := rate(Fit(now, failing), host(0))
	among := rate(Fit(now, append(failing, slices.Repeat([]Record{host(100)}, 18)...)), host(0))
	if among > alone/4 {
		t.Errorf("18 hosts that never failed take a newcomer's rate only from %g to %g", alone, among)
	}
}

func TestLittleHistoryMeansTheFleetsRate(t *testing.T) {
	fleet := simulate(3, 300, 400, 0.6, 0.1, 2)
	m := Fit(now, fleet)
	var mean float64
	for _, r := range fleet {
		mean += rate(m, r) / float64(len(fleet))
	}
	proven, newcomer, repaired := rate(m, host(400)), rate(m, host(0)), rate(m, host(1, 0.01))
	if !near(newcomer, mean, 0.4) || proven > newcomer/2 || repaired < 3*newcomer {
		t.Errorf("fleet %g, proven %g, newcomer %g, just repaired %g", mean, proven, newcomer, repaired)
	}
}

func TestSmallFleets(t *testing.T) {
	for _, watched := range []float64{7, 30, 365, 3000} {
		bad, once, good := host(watched, 6.5, 5, 4, 2.5, 1), host(watched, 3), host(watched)
		m := Fit(now, []Record{bad, good})
		b, g := m.Of(now, bad), m.Of(now, good)
		if !b.Offender || g.Offender || b.Failures != 5 || b.Rate(now) < 3*g.Rate(now) || g.Rate(now) <= 0 {
			t.Errorf("over %g days: got %+v and %+v", watched, b, g)
		}
		if Fit(now, []Record{bad, bad}).Of(now, bad).Offender {
			t.Errorf("over %g days: a host is worse than its twin", watched)
		}
		if e := Fit(now, []Record{once}).Of(now, once); e.Offender || e.Survival(now, ago(-1)) < 0.8 || e.Rate(now) < 0.3/watched {
			t.Errorf("over %g days, a lone host that failed once: got %+v", watched, e)
		}
	}
}

func TestOffenderUnderAnOldModelAndPardon(t *testing.T) {
	bad := host(10, 6.5, 5, 4, 2.5, 1)
	fleet := []Record{bad, host(10), host(10), host(10), host(10)}
	if !Fit(ago(6), fleet).Of(now, bad).Offender {
		t.Error("failures since the fit do not count")
	}
	if later := ago(-clearAfterDays); Fit(later, fleet).Of(later, bad).Offender {
		t.Errorf("still an offender after %d quiet days", clearAfterDays)
	}
}

func TestIdenticalHostsAreRarelyOffenders(t *testing.T) {
	for _, size := range []int{2, 200} {
		var flagged int
		for seed := range 600 / size {
			fleet := simulate(uint64(seed), size, 400, 0.8, 0.03, 0)
			m := Fit(now, fleet)
			for _, r := range fleet {
				if m.Of(now, r).Offender {
					flagged++
				}
			}
		}
		t.Logf("in fleets of %d, %d of 600 hosts are flagged", size, flagged)
		if flagged > 30 {
			t.Error("that is over 5%")
		}
	}
}

func TestRecordsThatMeanTheSame(t *testing.T) {
	first, last, open := Outage{ago(50), ago(40)}, Outage{ago(9), ago(9)}, Outage{Down: ago(2)}
	judge := func(outages ...Outage) Estimate {
		r := Record{ago(3000), outages}
		return Fit(now, []Record{r, host(100, 20), host(60)}).Of(now, r)
	}
	want := judge(first, last, open)
	if want.Failures != 3 {
		t.Fatalf("got %d failures", want.Failures)
	}
	for name, got := range map[string]Estimate{
		"future outage":  judge(first, last, open, Outage{ago(-1), ago(-2)}),
		"future repair":  judge(first, last, Outage{ago(2), ago(-5)}),
		"overlap":        judge(Outage{ago(50), ago(44)}, Outage{ago(45), ago(40)}, last, open),
		"touching":       judge(Outage{ago(50), ago(45)}, Outage{ago(45), ago(40)}, last, open),
		"nested":         judge(first, Outage{ago(48), ago(47)}, last, open, Outage{ago(1), ago(1)}),
		"duplicate":      judge(first, last, last, open),
		"up before down": judge(first, Outage{ago(9), ago(12)}, open),
		"forgotten":      judge(Outage{ago(2000), now.Add(-Memory - time.Second)}, first, last, open),
	} {
		if got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
}

// odd is a record with any mix of empty, open, overlapping, ancient and future outages.
func odd(rng *rand.Rand) Record {
	span := []float64{0, 1e-9, 1, 100, 5000}[rng.IntN(5)]
	r := Record{Since: []time.Time{{}, now, ago(-1), ago(span)}[rng.IntN(4)]}
	for range rng.IntN(7) {
		down := ago(span * (rng.Float64() - 0.1))
		up := []time.Time{{}, down, down.Add(1), down.Add(time.Hour), down.Add(90 * day)}[rng.IntN(5)]
		r.Outages = append(r.Outages, Outage{down, up})
	}
	slices.SortFunc(r.Outages, func(a, b Outage) int { return a.Down.Compare(b.Down) })
	return r
}

func TestChancesAreChances(t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 4))
	for range 1000 {
		fleet := []Record{odd(rng), odd(rng), odd(rng)}[:1+rng.IntN(3)]
		m := Fit(now, fleet)
		for _, r := range append(fleet, odd(rng)) {
			e := m.Of(now, r)
			a := ago(-rng.Float64())
			b := a.Add(time.Duration(rng.Int64N(int64(day))))
			c := b.Add(time.Duration(rng.Int64N(int64(30 * day))))
			ab, bc, ac := e.Survival(a, b), e.Survival(b, c), e.Survival(a, c)
			// Surviving the first part is good news about the frailty, so the whole beats the product.
			chances := 0 <= ac && ac <= ab && ab <= 1 && ac <= bc && bc <= 1 && ac >= ab*bc-1e-12 &&
				e.Survival(a, a) == 1 && e.Survival(b, a) == 1
			rates := e.Rate(c) <= e.Rate(a) && !math.IsInf(e.Rate(a), 0) && (e.Rate(c) > 0) == (m != Model{})
			if !chances || !rates {
				t.Fatalf("%+v in %+v: survival %g, %g and %g, rates %g and %g", r, fleet, ab, bc, ac, e.Rate(a), e.Rate(c))
			}
		}
	}
}

func TestLevelFollowsTheFleet(t *testing.T) {
	// Both fleets fail as often in their last 200 days, and one failed far more before that.
	calm := simulate(5, 500, 200, 0.9, 0.02, 0)
	settling := simulate(6, 500, 400, 0.9, 0.1, 0)
	for i, r := range settling {
		early := slices.DeleteFunc(r.Outages, func(o Outage) bool { return o.Down.After(ago(201)) })
		settling[i].Outages = slices.Concat(early, calm[i].Outages)
	}
	total := func(fleet []Record) (sum float64) {
		m := Fit(now, fleet)
		for _, r := range fleet {
			sum += rate(m, r)
		}
		return sum
	}
	if got, want := total(settling), total(calm); !near(got, want, 0.25) {
		t.Errorf("expects %.1f failures a day, want about %.1f", got, want)
	}
}

func BenchmarkFleet(b *testing.B) {
	fleet := simulate(7, 1024, 1200, 0.7, 0.0175, 2)
	var outages int
	for _, r := range fleet {
		outages += len(r.Outages)
	}
	m := Fit(now, fleet)
	b.Run("Fit", func(b *testing.B) {
		for b.Loop() {
			Fit(now, fleet)
		}
		b.ReportMetric(float64(outages), "outages")
	})
	b.Run("Of", func(b *testing.B) {
		for i := 0; b.Loop(); i++ {
			m.Of(now, fleet[i%len(fleet)])
		}
	})
	b.Run("Survival", func(b *testing.B) {
		e, until := m.Of(now, fleet[0]), now.Add(time.Hour)
		for b.Loop() {
			e.Survival(now, until)
		}
	})
}
