package admission

import (
	"cmp"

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

// lacking returns the first held resource of which h cannot give a guest its size throughout a span, if there is one.
// During maintenance it is the host itself that is lacking.
func (h *Host) lacking(during span, size model.Resources) model.Amount {
	if h.Maintenance.Overlaps(during.from, during.until) {
		return model.Amount{Name: api.ShortOfHosts}
	}
	return firstBeyond(size, h.timeline(during).least(during).Sub(overhead))
}

// firstBeyond returns the first held resource of which a size has more than a limit, if there is one.
func firstBeyond(size, limit model.Resources) model.Amount {
	for i, a := range size.Amounts() {
		if a.Size > limit.Amounts()[i].Size {
			return a
		}
	}
	return model.Amount{}
}

// Of the default scratch space only a part is reserved, or a small host could take few jobs.
const defaultScratchReserved = 128 * api.MiB

// DiskToWrite returns the disk space to reserve for what a program writes, of which its outputs are a second
// copy. Without a scratch size that goes by the most that it has been seen to write.
func DiskToWrite(spec api.JobSpec, seen api.Bytes) api.Bytes {
	const logs, tablesPart = 128 * api.MiB, 32 // a guest's disk also has its logs, and its file system's tables
	total := max(defaultScratchReserved, min(api.DefaultScratch, seen+seen/4))
	if spec.Scratch > 0 {
		total = spec.Scratch + spec.Scratch/tablesPart + logs
	}
	if len(spec.Outputs) > 0 {
		total += cmp.Or(spec.Scratch, defaultScratchReserved)
	}
	return total
}
