package state

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
)

// Records are stored as JSON in snapshots and commands, so a field's tag is part
// of the format. A record in the database is never changed, only replaced.

// Job is a job and what only the servers know of it.
type Job struct {
	api.Job
	Order     uint64      `json:"order"`             // the index of its submission in the log, or a task's place in its job
	Key       string      `json:"key,omitempty"`     // for idempotency, within its tenant
	Request   string      `json:"request,omitempty"` // a hash of what was asked for with that key
	Signature string      `json:"signature"`         // shared by runs of the same job
	Need      api.CPUTime `json:"need_seconds"`      // the work to reserve: at most what it declared
	Attempt   int         `json:"attempt"`           // the number that is allowed to run
	Lease     *api.Terms  `json:"lease,omitempty"`   // set if it is a lease, which ends at its deadline
	// Changed is the index of its last change, or 0 if that was before the last snapshot.
	Changed uint64 `json:"-"`
	Recall  uint64 `json:"recall,omitempty"`  // the index of the request that its host yield it
	Overdue bool   `json:"overdue,omitempty"` // it has been announced as late
	// Failures counts the earlier attempts whose program failed.
	Failures int `json:"failures,omitempty"`
	// Doubtful says that it came from a snapshot, and may have been run since.
	Doubtful bool `json:"doubtful,omitempty"`

	Roots []*api.Root `json:"roots,omitempty"` // by stage, if it is parallel
	Part

	Logs map[int]map[api.Stream]api.Blob `json:"logs,omitempty"` // by attempt
}

// MayRetry reports whether j may have another attempt.
func (j Job) MayRetry() bool { return j.Attempt <= *j.Spec.Retries }

// waiting reports whether j could start if it had a host.
func (j *Job) waiting() bool { return j.Host == "" && !j.State.Final() && !j.Held && !j.Parallel() }

// Share is what j counts against its tenant's quota.
func (j Job) Share() (s api.Share) {
	if j.State == api.Queued && j.Task == nil {
		s.Queued = 1
	}
	switch {
	case j.State.Final() || j.Parallel():
	case j.Deadline != nil:
		s.Work, s.Memory = j.Need, j.Spec.Memory
	case j.Host != "":
		s.Memory = j.Spec.Memory
	}
	return s
}

// Blobs returns every blob that j needs.
func (j Job) Blobs() (all []api.Blob) {
	for _, f := range slices.Concat(j.Spec.AllInputs(), j.Outputs) {
		all = append(all, f.Blob)
	}
	for _, root := range append(slices.Clip(j.Roots), j.Root) {
		if root != nil {
			all = append(all, root.Blob)
		}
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

	JoinedAt time.Time `json:"joined_at,omitzero"` // zero if that was before format 3
	Draining bool      `json:"draining,omitempty"`
	LostAt   time.Time `json:"lost_at,omitzero"`
	Removed  bool      `json:"removed,omitempty"` // it is kept, so that no snapshot can let it back in
}

// Standing returns where h stands.
func (h Host) Standing() Standing { return Standing{h.ID, h.Draining, !h.LostAt.IsZero(), h.Removed} }

// HostRole is that of a caller with a host's certificate. A token that has it
// comes from format 1, and can only be traded for such a certificate.
const HostRole api.Role = "agent"

// Token is a credential. Only its hash is stored. One that is revoked is kept, so
// that no snapshot can bring it back.
type Token struct {
	Hash    string   `json:"hash"`
	Role    api.Role `json:"role"`
	Subject string   `json:"subject"` // its tenant, or a host

	Name      string    `json:"name,omitempty"`
	CreatedAt time.Time `json:"created_at,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	RevokedAt time.Time `json:"revoked_at,omitzero"`
}

// ID names t without giving it away.
func (t Token) ID() string { return t.Hash[:min(len(t.Hash), 12)] }

// SeesAll reports whether t may see what is every tenant's.
func (t Token) SeesAll() bool {
	return t.Role == api.RoleOperator || t.Role == api.RoleReadOnly && t.Subject == ""
}

// Sees reports whether t may see what is a tenant's.
func (t Token) Sees(tenant string) bool {
	return t.SeesAll() || (t.Role == api.RoleTenant || t.Role == api.RoleReadOnly) && t.Subject == tenant
}

// Owns reports whether what t submits is a tenant's.
func (t Token) Owns(tenant string) bool {
	return (t.Role == api.RoleTenant || t.Role == api.RoleOperator) && t.Subject == tenant
}

// Run is a job that predictions are learnt from. It outlasts the job's own record.
type Run struct {
	Key string `json:"key"`
	api.Run
}

// NewRun gives a run a key that sorts by its end, and is the same if it comes again.
func NewRun(r api.Run) Run {
	r.SubmittedAt, r.EndedAt = r.SubmittedAt.UTC(), r.EndedAt.UTC()
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %d", r.ID, r.SubmittedAt.Unix()))
	return Run{fmt.Sprintf("%s-%x", r.EndedAt.Format("20060102150405"), sum[:8]), r}
}

// Outage is a time that a host was down.
type Outage struct {
	Key string `json:"key"`
	api.Outage
	ImportedAt time.Time `json:"imported_at,omitzero"` // zero if this cluster saw it
}

// NewOutage gives an outage a key that sorts by its start, and is the same if it comes again.
func NewOutage(o api.Outage) Outage {
	o.Host, o.Down, o.Up = strings.ToLower(o.Host), o.Down.UTC(), o.Up.UTC()
	return Outage{Key: o.Down.Format("20060102150405 ") + o.Host, Outage: o}
}

// History is what the successful runs of one job have shown.
type History struct {
	Signature string           `json:"signature"`
	Runs      []api.CPUTime    `json:"runs"` // the latest last
	Curve     controller.Curve `json:"curve,omitempty"`
	Staged    api.Bytes        `json:"staged_bytes,omitempty"`     // the inputs of a task of a larger job
	Boot      api.CPUTime      `json:"boot_cpu_seconds,omitempty"` // of the latest
	UpdatedAt time.Time        `json:"updated_at"`
}

// Profile is what the controller may assume of the next run.
func (h History) Profile() controller.Profile {
	if len(h.Runs) == 0 {
		return controller.Profile{}
	}
	return controller.Profile{Work: h.Runs[len(h.Runs)-1], Curve: h.Curve}
}

// TaskSignature is the Signature of one task of a stage, given all that decides what the stage does.
func TaskSignature(lineage string, index int) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, lineage, " ", index)))
}

// Signature is equal for jobs that should cost the same: all that may differ is
// when they are due and what they are called. A tenant who declares other work
// is taken to know of a difference. Images are compared by content.
func Signature(owner string, s api.JobSpec, root *api.Root) string {
	if root != nil {
		s.Image = fmt.Sprintf("%q", []string{string(root.Digest), fmt.Sprint(root.Config)})
	}
	s.Name, s.Deadline, s.Finish, s.OnLate, s.OnFail, s.Retries = owner, time.Time{}, "", "", "", nil
	text, _ := json.Marshal(s) // cannot fail for a valid spec
	return fmt.Sprintf("%x", sha256.Sum256(text))
}
