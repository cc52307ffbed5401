package guest

// benchmark is the fixed test by which hosts' speeds are compared: plain integer arithmetic,
// and reads and writes all over a table. The table fits in a core's own cache, so that
// what the other cores do matters little.
//
// Hosts of different versions are compared too, so a round must never change.
type benchmark struct {
	rounds int64
	state  uint64
	table  [1 << 14]uint64
}

// runUntil does rounds until so many have been done in all.
func (b *benchmark) runUntil(rounds int64) {
	const size = uint64(len(b.table))
	x := b.state
	for ; b.rounds < rounds; b.rounds++ {
		for i := range size {
			x = x*0x9e3779b97f4a7c15 + i
			x ^= x >> 29
			x += b.table[x%size]
			b.table[i] = x
		}
	}
	b.state = x
}
