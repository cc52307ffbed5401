package admission

import (
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Image is the root disk that a guest needs on its host.
type Image struct {
	api.Blob
	Format api.Format
}

// BootCost returns the CPU time to allow for a boot from an image, given what a
// plain boot costs on the host and what this image's last did, or 0.
//
// A tenant's own code runs during the boot of a VM image, and could draw it out
// to be given more. So a measure counts only up to twice the first guess.
func BootCost(plain api.CPUTime, format api.Format, measured api.CPUTime) api.CPUTime {
	const container, vm = 1.25, 35 // times a plain boot; the second is Debian with cloud-init
	guess := plain * container
	switch {
	case format == "":
		return plain
	case format.Bootable():
		guess = plain * vm
	}
	if measured == 0 {
		return guess
	}
	return min(2*guess, max(plain, measured*1.1))
}

// cached yields what r needs in its host's cache.
func (r *Request) cached(yield func(api.Blob) bool) {
	if r.Image.Size > 0 && !yield(r.Image.Blob) {
		return
	}
	slices.Values(r.Data)(yield)
}

// cacheSize is the size of all that.
func (r *Request) cacheSize() (total api.Bytes) {
	for blob := range r.cached {
		total += blob.Size
	}
	return total
}

// lacks is how much of that h must fetch. Each run of a schedule may have new versions of its data sets.
func (h *Host) lacks(r *Request) (total api.Bytes) {
	for blob := range r.cached {
		if !h.has(blob) || r.standing() && blob != r.Image.Blob {
			total += blob.Size
		}
	}
	return total
}

func (h *Host) has(blob api.Blob) bool {
	_, cached := h.Images[blob.Digest]
	return cached
}

// fetchTime is how long from now until h has what p needs in its cache. A host fetches that as
// soon as it is assigned a job, so p's download shares the network with the others'.
func (h *Host) fetchTime(p *Promise) time.Duration {
	total := h.lacks(&p.Request)
	if total == 0 || p.standing() {
		return h.Costs.StagingTime(total)
	}
	counted := map[api.Digest]bool{}
	for blob := range p.cached {
		counted[blob.Digest] = true
	}
	for i := range h.Promises {
		for blob := range h.Promises[i].cached {
			if !h.has(blob) && !counted[blob.Digest] {
				total += blob.Size
				counted[blob.Digest] = true
			}
		}
	}
	return h.Costs.StagingTime(total)
}
