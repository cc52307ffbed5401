// Package plot draws line charts as SVG. They take their text colour from the page, so one
// drawing serves a light page and a dark one.
package plot

import (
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
}

// Mark is a named vertical rule.
type Mark struct {
	Name string
	X    float64
}

// Chart has a Y axis that starts at 0.
type Chart struct {
	Title    string
	From, To float64 // of X
	Top      float64 // the least that the Y axis reaches
	Lines    []Line
	Marks    []Mark
	XLabel   func(float64) string
	YLabel   func(float64) string
}

const (
	width, height            = 520, 250
	left, right, top, bottom = 56, 484, 58, 222
)

// colours can be told apart by the colour-blind, on white and on black.
var colours = []string{"#2b7bd6", "#d4690f", "#1a9a74", "#b25fc4"}

// SVG draws the chart. All its text is escaped.
func (c Chart) SVG() template.HTML {
	for _, line := range c.Lines {
		for _, p := range line.Points {
			c.Top = max(c.Top, p.Y)
		}
	}
	step := tick(c.Top)
	c.Top = max(step, step*math.Ceil(c.Top/step-1e-9))
	x := func(v float64) float64 { return left + (right-left)*min(1, max(0, (v-c.From)/max(c.To-c.From, 1e-9))) }
	y := func(v float64) float64 { return bottom - (bottom-top)*v/c.Top }

	var svg strings.Builder
	text := func(x, y float64, attributes, words string) {
		fmt.Fprintf(&svg, `<text x="%.0f" y="%.0f" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(words))
	}
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" role="img" aria-label="%s" font-family="sans-serif" font-size="13" fill="currentColor">`+"\n",
		width, height, html.EscapeString(c.Title))
	text(0, 16, `font-size="15" font-weight="bold"`, c.Title)
	for v := 0.0; v < c.Top+step/2; v += step {
		fmt.Fprintf(&svg, `<path d="M%d %.0fH%d" stroke="currentColor" opacity=".15"/>`, left, y(v), right)
		text(left-6, y(v)+4, `text-anchor="end"`, c.YLabel(v))
	}
	for i := range 5 {
		v := c.From + (c.To-c.From)*float64(i)/4
		text(x(v), bottom+20, `text-anchor="middle"`, c.XLabel(v))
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
	}
	return template.HTML(svg.String() + "</svg>\n")
}

// tick returns a round step that reaches top in at most five.
func tick(top float64) float64 {
	if top <= 0 {
		return 1
	}
	power := math.Pow(10, math.Floor(math.Log10(top/5)))
	for _, round := range []float64{1, 2, 5} {
		if 5*round*power >= top*(1-1e-9) {
			return round * power
		}
	}
	return 10 * power
}

// Percent labels a share.
func Percent(share float64) string { return fmt.Sprintf("%.4g%%", 100*share) }

// Number labels any other value.
func Number(value float64) string { return fmt.Sprintf("%.6g", value) }
