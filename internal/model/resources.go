// Package model is what Pacer schedules: jobs, their tasks, the attempts that run those,
// leases, and the reservations and resources that they hold.
//
// Its types say nothing of JSON. The HTTP API and the stored format each have their own, and
// convert at the edge. It is pure, and of Pacer it may import only api, for its units and values.
package model

import "github.com/pacer-vm/pacer/api"

// Resources is what a guest takes of a host, or what a host has.
type Resources struct {
	CPU    api.Rate // a guest's is its vCPUs
	Memory api.Bytes
}

// Add returns r and more together.
func (r Resources) Add(more Resources) Resources {
	return Resources{r.CPU + more.CPU, r.Memory + more.Memory}
}

// Sub returns what is left of r without some. It may be negative.
func (r Resources) Sub(some Resources) Resources {
	return Resources{r.CPU - some.CPU, r.Memory - some.Memory}
}

// Within reports whether a limit has enough of everything for r.
func (r Resources) Within(limit Resources) bool {
	return r.CPU <= limit.CPU && r.Memory <= limit.Memory
}

// VCPUs is the size of a guest that has r.
func (r Resources) VCPUs() int { return int(r.CPU) }
