package leader

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Booked is what is reserved on a host from some time until the next change.
type Booked struct {
	From   time.Time
	CPU    api.Rate
	Memory api.Bytes
}

// Schedule returns what every tenant together has reserved on a host, from now on.
func (l *Leader) Schedule(id api.HostID) (schedule []Booked) {
	at, view := now(), l.State.View()
	host, _ := view.Host(id)
	h, changes := l.describe(at, view, host, l.reportOf(id)), []time.Time{at}
	for _, p := range h.Promises {
		changes = append(changes, p.Reservation.Start, p.Reservation.End)
		for _, step := range p.Reservation.Steps {
			changes = append(changes, step.From, step.Until)
		}
	}
	changes = slices.DeleteFunc(changes, at.After)
	slices.SortFunc(changes, time.Time.Compare)
	for _, t := range slices.CompactFunc(changes, time.Time.Equal) {
		schedule = append(schedule, Booked{t, h.Reserved(t), h.ReservedMemory(t)})
	}
	return schedule
}
