// Package jobfile turns a job file, and the flags that override it, into an api.JobSpec.
// It looks at the inputs on disk, but prints nothing and makes no calls to a cluster.
package jobfile

import (
	"errors"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Draft is a job whose inputs are still on the tenant's disk.
type Draft struct {
	api.JobSpec
	Timing  Timing
	Skipped []string // what is below the inputs and cannot be sent, and why

	sources []Source // one for each of the last Inputs; any before those are stored already
	stages  []Draft  // each shares its Inputs with the stage of the same index in Stages
}

// Timing is when the runs of a schedule are due.
type Timing struct {
	Due, Zone string
	Window    api.Seconds
}

// Flags are the values that the command line gives, by the name of their setting.
type Flags map[string][]string

// New returns a draft that has only the defaults.
func New() *Draft { return &Draft{JobSpec: api.JobSpec{}.WithDefaults()} }

// From returns a draft of a job that the cluster has, without the lists that flags are to replace.
func From(spec api.JobSpec, flags Flags) *Draft {
	if len(flags["input"]) > 0 {
		spec.Inputs = slices.DeleteFunc(spec.Inputs, func(f api.File) bool { return f.Name != spec.Stdin })
	}
	if len(flags["output"]) > 0 {
		spec.Outputs = nil
	}
	if len(flags["secret"]) > 0 {
		spec.Secrets = nil
	}
	if len(flags["data"]) > 0 {
		spec.Data = nil
	}
	return &Draft{JobSpec: spec}
}

// Schedule returns the draft as the spec of one.
func (d *Draft) Schedule(name string) api.ScheduleSpec {
	return api.ScheduleSpec{Name: name, Due: d.Timing.Due, Zone: d.Timing.Zone, Window: d.Timing.Window, Job: d.JobSpec}
}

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
