package admission

import (
	"strings"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// overhead is what QEMU holds for each guest, beyond the guest's own size.
var overhead = model.Resources{Memory: 64 * api.MiB}

// FootprintOf returns what a guest of this size holds on its host for the whole of its reservation.
func FootprintOf(size model.Resources) model.Resources { return size.Held().Add(overhead) }

// Footprint is the memory in [FootprintOf].
func Footprint(guest api.Bytes) api.Bytes { return guest + overhead.Memory }

func (r *Request) footprint() model.Resources { return FootprintOf(r.Size) }

// GuestLimit returns how many guests of this size h could hold at once, if it had no others.
func (h *Host) GuestLimit(size model.Resources) int {
	limit, capacity := MaxGuests, h.Capacity.Amounts()
	for i, each := range FootprintOf(size).Amounts() {
		if each.Size > 0 {
			limit = min(limit, int(capacity[i].Size/each.Size))
		}
	}
	return limit
}

// namedAmounts shows r's held resources as in "256 MiB of memory".
func namedAmounts(r model.Resources) string {
	var parts []string
	for _, a := range r.Amounts() {
		parts = append(parts, a.Size.String()+" of "+a.Name)
	}
	return strings.Join(parts, " and ")
}

// amounts shows r's held resources as in "256 MiB".
func amounts(r model.Resources) string {
	var parts []string
	for _, a := range r.Amounts() {
		parts = append(parts, a.Size.String())
	}
	return strings.Join(parts, " and ")
}
