package history

import (
	"slices"

	"github.com/pacer-vm/pacer/api"
)

// amounts are what earlier runs say that a run on some input will take, of work or of waiting.
type amounts struct {
	least, most []float64 // by each whole run, the latest last; they differ where the input's part is unknown
	floor       float64   // by the runs that were cut short
}

// latest is how many runs say what a task takes nowadays.
const latest = 3

func newest(all []float64) []float64 { return all[max(0, len(all)-latest):] }

// typical is 0 if no run was whole.
func (a amounts) typical() float64 {
	if len(a.most) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(newest(a.most)))
	return sorted[len(sorted)/2]
}

// proven is the most that a recent run is known to have needed.
func (a amounts) proven() float64 { return slices.Max(append([]float64{a.floor}, newest(a.least)...)) }

// scaled moves each run to an input of another size.
func scaled(whole, cutShort []Run, input api.Bytes, amount func(Run) float64) (a amounts) {
	l, known := fitLine(whole, input, amount)
	factors := func(r Run) (least, most float64) {
		if known {
			return l.at(input) / l.at(r.Input), l.at(input) / l.at(r.Input)
		}
		const small = float64(api.MiB) // so that a few more lines in a script do not count as a larger input
		ratio := (float64(input) + small) / (float64(r.Input) + small)
		return min(1, ratio), max(1, ratio)
	}
	for _, r := range whole {
		least, most := factors(r)
		a.least, a.most = append(a.least, least*amount(r)), append(a.most, most*amount(r))
	}
	for _, r := range cutShort {
		least, _ := factors(r)
		a.floor = max(a.floor, least*amount(r))
	}
	return a
}

// line is a fixed amount, and one for each byte of input.
type line struct{ fixed, perByte float64 }

func (l line) at(input api.Bytes) float64 { return max(1e-9, l.fixed+l.perByte*float64(input)) }

// fitLine is by least squares, with neither part negative. It is not known unless the runs had inputs
// of different sizes, and those are near enough to this one.
func fitLine(runs []Run, input api.Bytes, amount func(Run) float64) (_ line, known bool) {
	const fewest, spread, reach = 3, 1.1, 2
	if len(runs) < fewest {
		return line{}, false
	}
	var meanX, meanY float64
	smallest, largest := runs[0].Input, runs[0].Input
	for _, r := range runs {
		meanX += float64(r.Input) / float64(len(runs))
		meanY += amount(r) / float64(len(runs))
		smallest, largest = min(smallest, r.Input), max(largest, r.Input)
	}
	if float64(largest) <= spread*float64(smallest) || input > reach*largest || reach*input < smallest {
		return line{}, false
	}
	var covariance, variance float64
	for _, r := range runs {
		x := float64(r.Input) - meanX
		covariance += x * (amount(r) - meanY)
		variance += x * x
	}
	perByte := min(max(0, covariance/variance), meanY/meanX)
	return line{meanY - perByte*meanX, perByte}, true
}
