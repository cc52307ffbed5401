package plot

import (
	"encoding/xml"
	"fmt"
	"math"
	"slices"
	"testing"
)

type drawing struct {
	Label string   `xml:"aria-label,attr"`
	Texts []string `xml:"text"`
	Lines []struct {
		Points string `xml:"points,attr"`
	} `xml:"polyline"`
}

func draw(t *testing.T, c Chart) (d drawing) {
	t.Helper()
	if err := xml.Unmarshal([]byte(c.SVG()), &d); err != nil {
		t.Fatal(err)
	}
	return d
}

func TestAllTextIsEscaped(t *testing.T) {
	const odd = `"><b>&'`
	label := func(name string) Axis { return Seconds(func(float64) string { return name + odd }) }
	d := draw(t, Chart{Title: odd, To: 1, Lines: []Line{{Name: "line" + odd}}, Marks: []Mark{{Name: "mark" + odd}}, X: label("x"), Y: label("y")})
	for _, name := range []string{"", "line", "mark", "x", "y"} {
		if d.Label != odd || !slices.Contains(d.Texts, name+odd) {
			t.Errorf("%q is not in %+v", name+odd, d)
		}
	}
}

func TestPointsSpanTheAxes(t *testing.T) {
	points := []Point{{0, 0}, {4, 10}}
	for want, c := range map[string]Chart{
		"56.0,222.0 492.0,58.0 ":             {To: 4, Lines: []Line{{Points: points}}},
		"56.0,222.0 492.0,222.0 492.0,58.0 ": {To: 4, Lines: []Line{{Points: points, Steps: true}}},
		"56.0,222.0 492.0,140.0 ":            {To: 2, Top: 20, Lines: []Line{{Points: points}}},
		"56.0,222.0 ":                        {Lines: []Line{{Points: points[:1]}}},
	} {
		c.X, c.Y = Number, Percent
		if got := draw(t, c).Lines[0].Points; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTicksAreRound(t *testing.T) {
	for top, want := range map[float64]float64{0.003: 0.001, 1: 0.2, 5: 1, 5.1: 2, 26: 10, 2e6: 5e5} {
		if got := decimalStep(top / 5); math.Abs(got-want) > 1e-9*want {
			t.Errorf("the step to %g is %g, want %g", top, got, want)
		}
	}
}

func TestTimesTickAtRoundLengths(t *testing.T) {
	axis := Seconds(func(seconds float64) string { return fmt.Sprint(seconds, "s") })
	d := draw(t, Chart{To: 117.6, X: axis, Y: Percent})
	if ticks := d.Texts[len(d.Texts)-4:]; !slices.Equal(ticks, []string{"0s", "30s", "60s", "90s"}) {
		t.Errorf("the ticks are %q", ticks)
	}
}
