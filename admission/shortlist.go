package admission

import (
	"math"
	"slices"
	"sort"
)

// shortlist is the hosts with the lowest scores so far, in order. Of equals, the earlier is kept.
type shortlist struct {
	size    int
	entries []scored
}

type scored struct {
	*member
	score float64
}

// cutoff is the score that a host must be under to be added.
func (l *shortlist) cutoff() float64 {
	if len(l.entries) < l.size {
		return math.Inf(1)
	}
	return l.entries[l.size-1].score
}

func (l *shortlist) add(m *member, score float64) {
	if score >= l.cutoff() {
		return
	}
	l.entries = l.entries[:min(len(l.entries), l.size-1)]
	i := sort.Search(len(l.entries), func(i int) bool { return l.entries[i].score > score })
	l.entries = slices.Insert(l.entries, i, scored{m, score})
}
