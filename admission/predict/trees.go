package predict

import (
	"math"
	"math/rand/v2"
	"slices"
)

const (
	bins     = 48 // for each feature
	maxDepth = 6
	leaves   = 1 << maxDepth
)

// binned is a job's features, each as the bin that it falls in. The length is a
// power of two, so that an index needs no check.
type binned [64]uint8

// edges cut each feature at its quantiles, so that the best split of a node can be read
// from a histogram.
type edges [featureCount][]float32

func newEdges(samples []sample) *edges {
	const maxSamples = 1500
	var e edges
	var values []float32
	for f := range e {
		values = values[:0]
		for i := 0; i < len(samples); i += 1 + len(samples)/maxSamples {
			values = append(values, samples[i].x[f])
		}
		slices.Sort(values)
		for b := range bins - 1 {
			e[f] = append(e[f], values[(b+1)*len(values)/bins])
		}
		e[f] = slices.Compact(e[f])
	}
	return &e
}

func (e *edges) cut(x *features) (c binned) {
	for f, row := range e {
		bin := 0
		for n := len(row); n > 1; n -= n / 2 {
			bin += n / 2 * boolToInt(row[bin+n/2-1] < x[f])
		}
		c[f] = uint8(bin + boolToInt(row[bin] < x[f]))
	}
	return c
}

// boolToInt compiles to no branch. The way a job goes at a node is unpredictable, and
// mispredicted branches would dominate the time.
func boolToInt(b bool) int {
	if b {
		return 1
	}
	return 0
}

// forest is a sum of regression trees.
type forest struct {
	base  float64
	trees []tree
}

// tree is complete: the root is node 1, and node n has the children 2n and 2n+1. A node
// that is not worth splitting sends everything left.
type tree struct {
	nodes  [leaves]node
	values [leaves]float32
}

// node sends a job right if a feature is above a bin.
type node struct{ feature, bin uint8 }

func (f forest) predict(c *binned) float64 {
	sum := f.base
	for i := range f.trees {
		sum += f.trees[i].predict(c)
	}
	return sum
}

func (t *tree) predict(c *binned) float64 {
	at := t.step(c, t.step(c, t.step(c, t.step(c, t.step(c, t.step(c, 1)))))) // maxDepth times
	return float64(t.values[at%leaves])
}

func (t *tree) step(c *binned, at uint) uint {
	n := t.nodes[at%leaves]
	return 2*at + uint(boolToInt(c[int(n.feature)%len(c)] > n.bin))
}

// boostParams are the hyperparameters of a forest.
type boostParams struct {
	trees          int
	rate           float64
	weight         []float64
	regularization float64 // L2, as a number of rows of mean weight and zero residual in every leaf
	// quantile, if set, is the share of targets to stay above. Otherwise it is their mean.
	quantile float64
}

// boost fits trees to the rows' targets, each to what the others left. It leaves the
// residuals in place of the targets.
func boost(rows []binned, residual []float64, boostParams boostParams) forest {
	rng := rand.New(rand.NewPCG(uint64(len(rows)), uint64(boostParams.trees)))
	g := &grower{boostParams: boostParams, rows: rows, residual: residual, drawn: slices.Clone(boostParams.weight)}
	shown := make([]int32, len(rows))
	for i := range rows {
		shown[i] = int32(i)
		g.damping += boostParams.regularization * boostParams.weight[i] / float64(len(rows))
	}
	f := forest{base: g.best(shown), trees: make([]tree, boostParams.trees)}
	for i := range rows {
		residual[i] -= f.base
	}
	// Each tree sees a share of the rows and of the features, which is faster and overfits less.
	share := 0.8 * min(1, max(0.25, fewRows/float64(len(rows))))
	for i := range f.trees {
		for j, feature := range rng.Perm(featureCount)[:len(g.allowed)] {
			g.allowed[j] = uint8(feature)
		}
		t := &f.trees[i]
		g.grow(t, g.draw(rng, share, shown))
		for row := range rows {
			residual[row] -= t.predict(&rows[row])
		}
	}
	return f
}

const (
	minLeafRows = 10
	fewRows     = 4000 // below which a tree is shown most of them
)

type sums struct{ gradient, weight, count float32 }

func (s sums) plus(o sums) sums {
	return sums{s.gradient + o.gradient, s.weight + o.weight, s.count + o.count}
}

func (s sums) minus(o sums) sums {
	return sums{s.gradient - o.gradient, s.weight - o.weight, s.count - o.count}
}

// histogram is the rows of a node, by each allowed feature.
type histogram [featureCount / 2][bins]sums

type grower struct {
	boostParams
	rows       []binned
	residual   []float64
	drawn      []float64 // the weight of each row that this tree is shown
	damping    float64
	allowed    [featureCount / 2]uint8 // features
	tree       *tree
	histograms [maxDepth]histogram // one for each depth is all that is needed at once
}

// draw picks about a share of the rows. A few long jobs make most of the error, and a tree
// that is shown a random few of those is mostly noise. So a row's chance grows with its
// weight and its residual, and its weight is divided by that chance.
func (g *grower) draw(rng *rand.Rand, share float64, into []int32) []int32 {
	var weight, missed float64
	for row, w := range g.weight {
		weight, missed = weight+w, missed+w*math.Abs(g.residual[row])
	}
	n, wanted := 0, share*float64(len(g.rows))
	byWeight, byMiss := wanted/2/weight, wanted/2/missed
	if g.quantile > 0 || missed == 0 { // a leaf's quantile takes no weights
		byWeight, byMiss = wanted/weight, 0
	}
	for row, w := range g.weight {
		chance := min(1, w*(byWeight+byMiss*math.Abs(g.residual[row])))
		into[n], g.drawn[row] = int32(row), w*share/chance
		n += boolToInt(rng.Float64() < chance)
	}
	return into[:n]
}

func (g *grower) grow(t *tree, rows []int32) {
	for i := range t.nodes {
		t.nodes[i].bin = math.MaxUint8
	}
	g.tree = t
	g.count(&g.histograms[0], rows)
	g.split(1, 0, rows, &g.histograms[0])
}

func (g *grower) count(h *histogram, rows []int32) {
	*h = histogram{}
	for _, row := range rows {
		slope := g.residual[row]
		if g.quantile > 0 {
			slope = g.quantile - float64(boolToInt(slope < 0))
		}
		c, s := &g.rows[row], sums{float32(slope * g.drawn[row]), float32(g.drawn[row]), 1}
		for i := range h {
			bin := &h[i][c[int(g.allowed[i])%len(c)]]
			*bin = bin.plus(s)
		}
	}
}

// split grows a node, and overwrites its histogram.
func (g *grower) split(at, depth int, rows []int32, h *histogram) {
	best, found := node{}, false
	if depth < maxDepth && len(rows) >= 2*minLeafRows {
		best, found = g.bestSplit(h)
	}
	if !found {
		g.tree.values[at<<(maxDepth-depth)-leaves] = float32(g.rate * g.best(rows))
		return
	}
	g.tree.nodes[at] = best
	n := 0
	for i, row := range rows {
		rows[i], rows[n] = rows[n], row
		n += boolToInt(g.rows[row][best.feature] <= best.bin)
	}
	// Only the smaller side is counted. The larger is what that leaves.
	sides, small := [2][]int32{rows[:n], rows[n:]}, boolToInt(2*n > len(rows))
	var part *histogram
	if depth+1 < maxDepth {
		part = &g.histograms[depth+1]
		g.count(part, sides[small])
		for i := range h {
			for b := range h[i] {
				h[i][b] = h[i][b].minus(part[i][b])
			}
		}
	}
	g.split(2*at+small, depth+1, sides[small], part)
	g.split(2*at+1-small, depth+1, sides[1-small], h)
}

func (g *grower) bestSplit(h *histogram) (best node, found bool) {
	var total sums
	for _, s := range &h[0] {
		total = total.plus(s)
	}
	score := func(s sums) float64 {
		return float64(s.gradient) * float64(s.gradient) / (math.Abs(float64(s.weight)) + g.damping)
	}
	most := score(total)
	for i := range h {
		var left sums
		for b, s := range &h[i] {
			left = left.plus(s)
			right := total.minus(left)
			if right.count < minLeafRows {
				break
			}
			if gain := score(left) + score(right); gain > most && left.count >= minLeafRows && s.count > 0 {
				most, best, found = gain, node{g.allowed[i], uint8(b)}, true
			}
		}
	}
	return best, found
}

// best returns the one value that would serve these rows best.
func (g *grower) best(rows []int32) float64 {
	if g.quantile > 0 && len(rows) > 0 {
		values := make([]float64, len(rows))
		for i, row := range rows {
			values[i] = g.residual[row]
		}
		return quantile(values, g.quantile)
	}
	gradient, weight := 0.0, g.damping
	for _, row := range rows {
		gradient, weight = gradient+g.residual[row]*g.drawn[row], weight+g.drawn[row]
	}
	return gradient / weight
}

// quantile sorts values, and returns the least that a share q of them do not pass.
func quantile(values []float64, q float64) float64 {
	slices.Sort(values)
	return values[min(len(values)-1, int(q*float64(len(values))))]
}
