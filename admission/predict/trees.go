package predict

import (
	"math/rand/v2"
	"slices"
)

const bins = 48 // for each feature

// forest is a sum of regression trees.
type forest struct {
	base  float64
	trees []tree
}

// tree is nodes in an array. The first is the root.
type tree []node

type node struct {
	feature   uint8
	bin       uint8 // the threshold, while the tree is grown
	left      int32 // 0 in a leaf; the right child follows the left
	threshold float32
	value     float32
}

func (f forest) predict(x *features) float64 {
	sum := f.base
	for _, t := range f.trees {
		sum += t.predict(x)
	}
	return sum
}

func (t tree) predict(x *features) float64 {
	n := &t[0]
	for n.left != 0 {
		if x[n.feature] <= n.threshold {
			n = &t[n.left]
		} else {
			n = &t[n.left+1]
		}
	}
	return float64(n.value)
}

// grid is samples whose features are cut at quantiles, so that the best split of a
// node can be read from a histogram.
type grid struct {
	rows  []*features
	cells [][featureCount]uint8
	edges [featureCount][]float32
}

func newGrid(rows []*features) *grid {
	const looked = 1500 // rows, to find the quantiles
	g := &grid{rows: rows, cells: make([][featureCount]uint8, len(rows))}
	for f := range featureCount {
		var values []float32
		for i := 0; i < len(rows); i += 1 + len(rows)/looked {
			values = append(values, rows[i][f])
		}
		slices.Sort(values)
		for b := range bins - 1 {
			g.edges[f] = append(g.edges[f], values[(b+1)*len(values)/bins])
		}
		g.edges[f] = slices.Compact(g.edges[f])
		for i, row := range rows {
			bin, _ := slices.BinarySearch(g.edges[f], row[f])
			g.cells[i][f] = uint8(bin)
		}
	}
	return g
}

// goal is what a forest is grown toward.
type goal struct {
	trees  int
	rate   float64
	target []float64
	weight []float64
	// quantile, if set, is the share of targets to stay above. Otherwise it is their mean.
	quantile float64
}

// boost adds trees to a first guess at each row, each fitted to what the others left.
func (g *grid) boost(goal goal, guess []float64) forest {
	rng := rand.New(rand.NewPCG(uint64(len(g.rows)), 0))
	var f forest
	grower := grower{grid: g, goal: goal, residual: make([]float64, len(g.rows)), pull: make([]sums, len(g.rows))}
	all := make([]int32, len(g.rows))
	for i := range all {
		all[i], grower.residual[i] = int32(i), goal.target[i]-guess[i]
		grower.damping += damping * goal.weight[i] / float64(len(all))
	}
	f.base = grower.best(all)
	for i := range all {
		grower.residual[i] -= f.base
	}
	for range goal.trees {
		// Each tree sees a share of the rows and of the features, which is faster and overfits less.
		share, rows := min(1, max(0.25, fewRows/float64(len(all)))), all[:0]
		for i := range g.rows {
			if rng.Float64() < 0.8*share {
				rows = append(rows, int32(i))
			}
		}
		t := grower.grow(rows, rng.Perm(featureCount)[:featureCount/2])
		for i := range g.cells {
			n := &t[0]
			for cells := &g.cells[i]; n.left != 0; {
				next := n.left
				if cells[n.feature] > n.bin {
					next++
				}
				n = &t[next]
			}
			grower.residual[i] -= float64(n.value)
		}
		f.trees = append(f.trees, t)
	}
	return f
}

const (
	deepest   = 6
	leastLeaf = 10
	damping   = 30   // as many rows of usual weight that say "no change", in every leaf
	fewRows   = 4000 // below which a tree is shown most of them
)

type sums struct{ pull, weight, count float32 }

func (s *sums) add(o sums) {
	s.pull, s.weight, s.count = s.pull+o.pull, s.weight+o.weight, s.count+o.count
}

func (s sums) minus(o sums) sums {
	return sums{s.pull - o.pull, s.weight - o.weight, s.count - o.count}
}

type grower struct {
	*grid
	goal
	residual []float64
	pull     []sums // by row
	damping  float64
	allowed  []int // features
	tree     tree
}

func (g *grower) grow(rows []int32, allowed []int) tree {
	for _, i := range rows {
		slope := g.residual[i]
		if g.quantile > 0 {
			if slope = g.quantile; g.residual[i] < 0 {
				slope--
			}
		}
		g.pull[i] = sums{float32(slope * g.weight[i]), float32(g.weight[i]), 1}
	}
	g.tree, g.allowed = make(tree, 1), allowed
	g.split(0, rows, deepest)
	return g.tree
}

func (g *grower) split(at int, rows []int32, depth int) {
	feature, bin, found := 0, 0, false
	if depth > 0 && len(rows) >= 2*leastLeaf {
		feature, bin, found = g.bestSplit(rows)
	}
	if !found {
		g.tree[at].value = float32(g.rate * g.best(rows))
		return
	}
	n := 0
	for i, row := range rows {
		if int(g.cells[row][feature]) <= bin {
			rows[i], rows[n] = rows[n], row
			n++
		}
	}
	left := len(g.tree)
	g.tree = append(g.tree, node{}, node{})
	g.tree[at] = node{feature: uint8(feature), bin: uint8(bin), left: int32(left), threshold: g.edges[feature][bin]}
	g.split(left, rows[:n], depth-1)
	g.split(left+1, rows[n:], depth-1)
}

func (g *grower) bestSplit(rows []int32) (feature, bin int, found bool) {
	var histogram [featureCount / 2][bins]sums
	var total sums
	for _, row := range rows {
		cells, pull := &g.cells[row], g.pull[row]
		total.add(pull)
		for i, f := range g.allowed {
			histogram[i][cells[f]].add(pull)
		}
	}
	score := func(s sums) float64 {
		return float64(s.pull) * float64(s.pull) / (float64(max(0, s.weight)) + g.damping)
	}
	best := score(total)
	for i, f := range g.allowed {
		var left sums
		for b := range g.edges[f] {
			left.add(histogram[i][b])
			if right := total.minus(left); left.count >= leastLeaf && right.count >= leastLeaf && score(left)+score(right) > best {
				best, feature, bin, found = score(left)+score(right), f, b, true
			}
		}
	}
	return feature, bin, found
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
	pull, weight := 0.0, g.damping
	for _, row := range rows {
		pull, weight = pull+g.residual[row]*g.weight[row], weight+g.weight[row]
	}
	return pull / weight
}

// quantile sorts values, and returns the least that a share q of them do not pass.
func quantile(values []float64, q float64) float64 {
	slices.Sort(values)
	return values[min(len(values)-1, int(q*float64(len(values))))]
}
