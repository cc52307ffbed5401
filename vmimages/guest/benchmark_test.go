package guest

import "testing"

func TestARoundOfTheBenchmarkIsTheSameInEveryVersionAndBatch(t *testing.T) {
	const afterTen uint64 = 0x6249ba8e2b888384
	for _, totals := range [][]int64{{10}, {1, 4, 4, 2, 10}} {
		var b benchmark
		for _, total := range totals {
			b.runUntil(total)
		}
		if b.rounds != 10 || b.state != afterTen {
			t.Errorf("%v: the state is %#x after %d rounds", totals, b.state, b.rounds)
		}
	}
}
