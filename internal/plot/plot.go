// Package plot draws line charts as SVG. They take their text colour from the page, so one
// drawing serves a light page and a dark one.
package plot

import (
	"cmp"
	"fmt"
	"html"
	"html/template"
	"math"
	"strings"
)

// Point is in the chart's own units.
type Point struct{ X, Y float64 }

// Line is a series, in order of X.
type Line struct {
	Name   string
	Points []Point
	Steps  bool // each Y holds until the next X
	Dashed bool
	Dots   bool // each point is marked
}

// Mark is a named vertical rule.
type Mark struct {
	Name string
	X    float64
}

// Chart has a Y axis that takes in 0.
type Chart struct {
	Title    string
	From, To float64 // of X
	Top      float64 // the least that the Y axis reaches
	Lines    []Line
	Marks    []Mark
	X, Y     Axis
}

// Axis says how values are written, and which are round.
type Axis struct {
	Label func(float64) string
	// Step returns the least round distance between two ticks that is no less than a given one.
	Step func(float64) float64
}

// Axes of plain numbers, and of shares.
var (
	Number  = Axis{func(value float64) string { return fmt.Sprintf("%.6g", value) }, decimalStep}
	Percent = Axis{func(share float64) string { return fmt.Sprintf("%.4g%%", 100*share) }, decimalStep}
)

// Seconds returns an axis of lengths of time.
func Seconds(label func(float64) string) Axis { return Axis{label, clockStep} }

const height, left, top, bottom = 250, 56, 58, 222

// colours can be told apart by the colour-blind, on white and on black.
var colours = []string{"#2b7bd6", "#d4690f", "#1a9a74", "#b25fc4"}

// SVG draws the chart. All its text is escaped.
func (c Chart) SVG() template.HTML { return c.draw(520, 5) }

// NarrowSVG draws it for a phone, which would shrink the text of the other.
func (c Chart) NarrowSVG() template.HTML { return c.draw(350, 3) }

func (c Chart) draw(width, xTicks int) template.HTML {
	right, low := width-28, 0.0
	for _, line := range c.Lines {
		for _, p := range line.Points {
			low, c.Top = min(low, p.Y), max(c.Top, p.Y)
		}
	}
	step, xStep := c.Y.Step(cmp.Or(c.Top-low, 5)/5), c.X.Step(cmp.Or(c.To-c.From, 1)/float64(xTicks))
	low, c.Top = step*math.Floor(low/step+1e-9), max(step, step*math.Ceil(c.Top/step-1e-9))
	x := func(v float64) float64 {
		return left + float64(right-left)*min(1, max(0, (v-c.From)/max(c.To-c.From, 1e-9)))
	}
	y := func(v float64) float64 { return bottom - (bottom-top)*(v-low)/(c.Top-low) }

	var svg strings.Builder
	text := func(x, y float64, attributes, words string) {
		fmt.Fprintf(&svg, `<text x="%.0f" y="%.0f" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(words))
	}
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" role="img" aria-label="%s" font-family="sans-serif" font-size="13" fill="currentColor">`+"\n",
		width, height, html.EscapeString(c.Title))
	text(0, 16, `font-size="15" font-weight="bold"`, c.Title)
	for v := low; v < c.Top+step/2; v += step {
		fmt.Fprintf(&svg, `<path d="M%d %.0fH%d" stroke="currentColor" opacity=".15"/>`, left, y(v), right)
		text(left-6, y(v)+4, `text-anchor="end"`, c.Y.Label(v))
	}
	for i := math.Ceil(c.From / xStep); i*xStep <= c.To; i++ {
		text(x(i*xStep), bottom+20, `text-anchor="middle"`, c.X.Label(i*xStep))
	}
	for _, m := range c.Marks {
		fmt.Fprintf(&svg, `<path d="M%.0f %dV%d" stroke="currentColor" stroke-dasharray="2 3"/>`, x(m.X), bottom, top-4)
		text(x(m.X), top-8, `text-anchor="middle"`, m.Name)
	}
	legend := float64(left)
	for i, line := range c.Lines {
		stroke := fmt.Sprintf(`fill="none" stroke="%s" stroke-width="2"`, colours[i%len(colours)])
		if line.Dashed {
			stroke += ` stroke-dasharray="6 4"`
		}
		if line.Name != "" {
			fmt.Fprintf(&svg, `<path d="M%.0f 31h18" %s/>`, legend, stroke)
			text(legend+23, 35, "", line.Name)
			legend += 40 + 7*float64(len(line.Name))
		}
		fmt.Fprintf(&svg, `<polyline %s stroke-linejoin="round" points="`, stroke)
		for j, p := range line.Points {
			if line.Steps && j > 0 {
				fmt.Fprintf(&svg, "%.1f,%.1f ", x(p.X), y(line.Points[j-1].Y))
			}
			fmt.Fprintf(&svg, "%.1f,%.1f ", x(p.X), y(p.Y))
		}
		svg.WriteString(`"/>` + "\n")
		for j := 0; line.Dots && j < len(line.Points); j++ {
			fmt.Fprintf(&svg, `<circle cx="%.1f" cy="%.1f" r="3" fill="%s"/>`, x(line.Points[j].X), y(line.Points[j].Y), colours[i%len(colours)])
		}
	}
	return template.HTML(svg.String() + "</svg>\n")
}

func decimalStep(least float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, round := range []float64{1, 2, 5} {
		if round*power >= least*(1-1e-9) {
			return round * power
		}
	}
	return 10 * power
}

func clockStep(least float64) float64 {
	const minute, hour, day = 60, 3600, 86400
	for _, round := range []float64{1, 2, 5, 10, 15, 30, minute, 2 * minute, 5 * minute, 10 * minute, 15 * minute, 30 * minute, hour, 2 * hour, 3 * hour, 6 * hour, 12 * hour} {
		if round >= least {
			return round
		}
	}
	return day * decimalStep(max(1, least/day))
}
