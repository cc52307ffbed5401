package simulator

import (
	"cmp"
	"time"

	"github.com/tidwall/btree"
)

// agenda is virtual time, and what is yet to happen in it.
type agenda struct {
	now     time.Time
	actions *btree.BTreeG[*action]
	added   int
}

type action struct {
	at    time.Time
	rank  int // of those at one time, the lower ranks come first
	order int // and of one rank, those that were added first
	do    func()
}

func newAgenda(now time.Time) agenda {
	before := func(a, b *action) bool {
		return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.rank, b.rank), cmp.Compare(a.order, b.order)) < 0
	}
	return agenda{now: now, actions: btree.NewBTreeGOptions(before, btree.Options{NoLocks: true})}
}

// at has something done at a time, which must not have passed.
func (a *agenda) at(t time.Time, do func()) { a.add(&action{at: t, do: do}) }

// lastAt is at, for what should first see everything else that happens at that time.
func (a *agenda) lastAt(t time.Time, do func()) *action {
	return a.add(&action{at: t, rank: 1, do: do})
}

func (a *agenda) add(next *action) *action {
	a.added++
	next.order = a.added
	a.actions.Set(next)
	return next
}

// cancel takes nil too, and an action that has been done.
func (a *agenda) cancel(planned *action) {
	if planned != nil {
		a.actions.Delete(planned)
	}
}

// next returns when the first action is, or never.
func (a *agenda) next() time.Time {
	if first, found := a.actions.Min(); found {
		return first.at
	}
	return never
}

// doNext moves time on to the first action, and does it.
func (a *agenda) doNext() {
	first, _ := a.actions.PopMin()
	a.now = first.at
	first.do()
}
