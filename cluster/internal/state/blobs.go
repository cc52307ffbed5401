package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// This file says which blobs each kind of record needs, and adds up each tenant's. One that several need counts once.

func blobsOf(files []api.File) []api.Blob {
	blobs := make([]api.Blob, len(files))
	for i, file := range files {
		blobs[i] = file.Blob
	}
	return blobs
}

func jobBlobs(job *model.Job) []api.Blob {
	all := blobsOf(job.Spec.AllInputs())
	for _, st := range job.Stages {
		if st.Root != nil {
			all = append(all, st.Root.Blob)
		}
	}
	return all
}

func attemptBlobs(a *model.Attempt) (all []api.Blob) {
	if a.End != nil {
		all = blobsOf(a.End.Outputs)
	}
	return slices.AppendSeq(all, maps.Values(a.Logs))
}

// refer counts one more record that needs some blobs if sign is 1, and one fewer if that is -1.
func (s *State) refer(tenant string, sign int, blobs ...api.Blob) {
	var change api.Bytes
	for _, blob := range blobs {
		key := referenceKey(tenant, blob)
		before := s.references.Get(key)
		include(&s.references, key, before+sign, before+sign)
		if before == 0 || before+sign == 0 {
			change += api.Bytes(sign) * blob.Size
		}
	}
	if change != 0 {
		s.recount(tenant, func(t *tally) { t.stored += change })
	}
}

func referenceKey(tenant string, blob api.Blob) string { return keyOf(tenant, string(blob.Digest)) }

// referJob is refer for a job, which may be nil. So may the record of the next three.
func (s *State) referJob(job *model.Job, sign int) {
	if job != nil {
		s.refer(job.Tenant, sign, jobBlobs(job)...)
	}
}

func (s *State) referLease(lease *model.Lease, sign int) {
	if lease != nil && lease.Root != nil {
		s.refer(lease.Tenant, sign, lease.Root.Blob)
	}
}

func (s *State) referAttempt(a *model.Attempt, sign int) {
	if a != nil && (a.End != nil || a.Logs != nil) {
		s.refer(a.Tenant, sign, attemptBlobs(a)...)
	}
}

func (s *State) referSchedule(sch *Schedule, sign int) {
	if sch != nil {
		s.refer(sch.Tenant, sign, blobsOf(sch.Spec.Job.AllInputs())...)
	}
}

// Needs reports whether any record of a tenant's needs a blob.
func (v *View) Needs(tenant string, digest api.Digest) bool {
	return v.references.Has(referenceKey(tenant, api.Blob{Digest: digest}))
}

// StorageQuota is the most that a tenant may store, or api.NoStorageLimit.
func (t Tenant) StorageQuota() api.Bytes { return cmp.Or(t.Quota.Storage, api.DefaultStorage) }

// BlobsOf returns every blob that a job or a lease needs.
func (v *View) BlobsOf(id api.JobID) (all []api.Blob) {
	if lease := v.Leases.Get(id); lease != nil && lease.Root != nil {
		all = append(all, lease.Root.Blob)
	}
	if job := v.Jobs.Get(id); job != nil {
		all = jobBlobs(job)
	}
	for _, a := range v.AttemptsOf(id) {
		all = append(all, attemptBlobs(a)...)
	}
	return all
}

// VisitBlobs visits every blob that is needed, with its tenant, and some more than once.
func (v *View) VisitBlobs(visit func(tenant string, blob api.Blob)) {
	all := func(tenant string, blobs ...api.Blob) {
		for _, blob := range blobs {
			visit(tenant, blob)
		}
	}
	for _, sub := range v.Submissions() {
		all(sub.Tenant, v.BlobsOf(sub.ID)...)
	}
	for image := range v.Images.All() {
		all(image.Tenant, image.Root.Blob)
	}
	for sch := range v.Schedules.All() {
		all(sch.Tenant, blobsOf(sch.Spec.Job.AllInputs())...)
	}
	for d := range v.DataSets.All() {
		all(d.Tenant, blobsOf(d.Pieces)...)
	}
	for c := range v.Checkpoints.All() {
		all(c.Tenant, c.needs()...)
	}
}
