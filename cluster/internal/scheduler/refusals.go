package scheduler

import (
	"maps"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
)

// storeRefusalsAfter spares the log an entry for each. A change of leader may lose the count of so long.
const storeRefusalsAfter = 10 * time.Second

// countRefusal adds a request for some attempts to its day's, if that has been refused for good.
func (s *step) countRefusal(v Verdict, attempts ...*model.Attempt) {
	if v.Accepted || v.Provisional || v.Shortage == "" {
		return
	}
	r := state.Refusals{Refusals: api.Refusals{Date: s.now.Format(time.DateOnly), Shortage: v.Shortage, Count: 1}}
	for _, a := range attempts {
		r.Add(api.Refusals{Work: a.Work, CPUs: a.Size.VCPUs(), Memory: a.Size.Memory, Disk: DiskOf(a)})
	}
	r.Add(s.unstored[r.Key()].Refusals)
	s.unstored[r.Key()] = r
	s.timers.hasten(Timer{Kind: StoreRefusals}, s.now.Add(storeRefusalsAfter))
}

func (s *step) storeRefusals() {
	for _, key := range slices.Sorted(maps.Keys(s.unstored)) {
		r := s.unstored[key]
		r.Add(s.Refusals.Get(key).Refusals)
		s.apply(r)
	}
	clear(s.unstored)
}

// ListRefusals answers with those from one date to another. To may be empty.
type ListRefusals struct{ From, To string }

func (e ListRefusals) decide(s *step) ([]api.Refusals, error) {
	s.storeRefusals()
	all := []api.Refusals{}
	for r := range s.Refusals.From(e.From) {
		if e.To != "" && r.Date > e.To {
			break
		}
		all = append(all, r.Refusals)
	}
	return all, nil
}
