// Package jobfile turns a job file, and the flags that override it, into an api.JobSpec.
// It looks at the inputs on disk, but prints nothing and makes no calls to a cluster.
package jobfile

import (
	"errors"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Draft is a job whose inputs are still on the tenant's disk.
type Draft struct {
	api.JobSpec
	Skipped []string // what is below the inputs and cannot be sent, and why

	sources []Source // one for each of Inputs
	stages  []Draft  // each shares its Inputs with the stage of the same index in Stages
}

// Flags are the values that the command line gives, by the name of their setting.
type Flags map[string][]string

// New returns a draft that has only the defaults.
func New() *Draft { return &Draft{JobSpec: api.JobSpec{}.WithDefaults()} }

// ApplyFlags returns the errors of them all. A relative deadline counts from now.
func (d *Draft) ApplyFlags(flags Flags, now time.Time) error {
	var faults []error
	for _, setting := range Settings(now) {
		for _, text := range flags[setting.Name] {
			faults = append(faults, setting.set(d, "--"+setting.Name, text))
		}
	}
	return errors.Join(faults...)
}
