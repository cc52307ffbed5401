package predict

// estimates are a model's three estimates of a job's mean: in seconds, from a share of its
// request, and its median. Where users' requests mean something, the second is the
// best. Where they do not, it magnifies every error.
type estimates [3]float64

// blend weighs the estimates by their errors on runs that the model had not seen.
// It is least squares over about as many samples as a model is fitted to, pulled toward a prior.
type blend struct {
	moments [3]estimates // of the estimates with each other
	matches estimates    // of the estimates with the truth
	shift   estimates    // of the weights from the prior
}

var prior = estimates{0.4, 0.6, 0}

func (b *blend) of(g estimates) (mean float64) {
	for i := range g {
		mean += (prior[i] + b.shift[i]) * g[i]
	}
	return mean
}

func (b *blend) learn(g estimates, actual float64) {
	const keep = 1 - 1.0/window
	miss := actual - (&blend{}).of(g)
	for i := range g {
		b.matches[i] = keep*b.matches[i] + g[i]*miss
		for j := range g {
			b.moments[i][j] = keep*b.moments[i][j] + g[i]*g[j]
		}
	}
}

// solve runs coordinate descent on the weights. They change slowly, so a few rounds are enough.
func (b *blend) solve() {
	const ridge = 0.02
	for range 50 {
		for i, row := range b.moments {
			rest := b.matches[i]
			for j := range row {
				if j != i {
					rest -= row[j] * b.shift[j]
				}
			}
			if row[i] > 0 {
				b.shift[i] = min(1-prior[i], max(-prior[i], rest/(row[i]*(1+ridge))))
			}
		}
	}
}
