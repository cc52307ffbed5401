package admission

import (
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

// fetchTime is how long from now until h has p's image. A host fetches an image
// as soon as it is assigned a job, so p's download shares the network with the others'.
func (h *Host) fetchTime(p *Promise) time.Duration {
	if h.has(p.Image) {
		return 0
	}
	total, counted := p.Image.Size, map[api.Digest]bool{p.Image.Digest: true}
	for i := range h.Promises {
		if image := h.Promises[i].Image; !h.has(image) && !counted[image.Digest] {
			total += image.Size
			counted[image.Digest] = true
		}
	}
	return h.Costs.StagingTime(total)
}

func (h *Host) has(image Image) bool {
	if image.Digest == "" {
		return true
	}
	_, cached := h.Images[image.Digest]
	return cached
}
