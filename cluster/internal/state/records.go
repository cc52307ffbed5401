package state

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
)

// Records are stored as JSON in snapshots and commands, so a field's tag is part
// of the format. A record in the database is never changed, only replaced.

// Job is a job and what only the servers know of it.
type Job struct {
	api.Job
	Order     uint64      `json:"order"`           // the index of its submission in the log
	Key       string      `json:"key,omitempty"`   // for idempotency, within its tenant
	Signature string      `json:"signature"`       // shared by runs of the same job
	Need      api.CPUTime `json:"need_seconds"`    // the work to reserve: at most what it declared
	Attempt   int         `json:"attempt"`         // the number that is allowed to run
	Lease     *api.Terms  `json:"lease,omitempty"` // set if it is a lease, which ends at its deadline

	Logs map[int]map[api.Stream]api.Blob `json:"logs,omitempty"` // by attempt
}

// Blobs returns every blob that j needs.
func (j Job) Blobs() (all []api.Blob) {
	for _, f := range slices.Concat(j.Spec.Inputs, j.Outputs) {
		all = append(all, f.Blob)
	}
	if j.Root != nil {
		all = append(all, j.Root.Blob)
	}
	for _, streams := range j.Logs {
		all = slices.AppendSeq(all, maps.Values(streams))
	}
	return all
}

// Host is a host as it last registered.
type Host struct {
	ID      api.HostID  `json:"id"`
	Machine api.Machine `json:"machine"`
	// Plans counts the plans made for it. One that was worked out from an earlier
	// count could sell the same CPU twice.
	Plans uint64 `json:"plans"`
	// Revision is the index of the last change to what it should be running.
	Revision uint64 `json:"revision"`
}

// Role is what a token may do.
type Role string

// The roles.
const (
	Operator Role = "operator"
	Agent    Role = "agent"
)

// Token is a credential. Only its hash is stored.
type Token struct {
	Hash    string `json:"hash"`
	Role    Role   `json:"role"`
	Subject string `json:"subject"` // an operator's tenant, or an agent's host
}

// History is what the successful runs of one job have shown.
type History struct {
	Signature string           `json:"signature"`
	Runs      []api.CPUTime    `json:"runs"` // the latest last
	Curve     controller.Curve `json:"curve,omitempty"`
	UpdatedAt time.Time        `json:"updated_at"`
}

// Profile is what the controller may assume of the next run.
func (h History) Profile() controller.Profile {
	if len(h.Runs) == 0 {
		return controller.Profile{}
	}
	return controller.Profile{Work: h.Runs[len(h.Runs)-1], Curve: h.Curve}
}

// Signature is equal for jobs that should cost the same: all that may differ is
// when they are due and what they are called. A tenant who declares other work
// is taken to know of a difference. Images are compared by content.
func Signature(tenant string, s api.JobSpec, root *api.Root) string {
	if root != nil {
		s.Image = fmt.Sprintf("%q", []string{string(root.Digest), fmt.Sprint(root.Config)})
	}
	s.Name, s.Deadline, s.Finish, s.OnLate, s.Retries = tenant, time.Time{}, "", "", nil
	text, _ := json.Marshal(s) // cannot fail for a valid spec
	return fmt.Sprintf("%x", sha256.Sum256(text))
}
