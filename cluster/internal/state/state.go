// Package state is the replicated state machine: what the log's commands add up
// to. Applying a command reads no clock and no random number, so every server
// arrives at the same state. It does not import Raft.
package state

import (
	"iter"
	"slices"

	"github.com/hashicorp/go-memdb"

	"github.com/pacer-vm/pacer/api"
)

// State is the database. It is safe for concurrent use.
type State struct{ db *memdb.MemDB }

// New returns an empty state.
func New() *State { return &State{must(memdb.NewMemDB(schema()))} }

// Fork returns a state that starts as s is now, and then goes its own way. It
// takes no time, since they share all that has not changed.
func (s *State) Fork() *State { return &State{s.db.Snapshot()} }

// View is the state at one instant. It never changes, and needs no closing.
// A pointer that it yields is to the stored record, which the caller must not change.
type View struct{ txn *memdb.Txn }

// View returns the state as it is now.
func (s *State) View() View { return View{s.db.Txn(false)} }

// must is for memdb, whose errors all mean that this package has the schema wrong.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// find returns a record if there is one, and a channel that is closed when that
// may have changed.
func find[Record any](v View, table, index, key string) (record Record, found bool, changed <-chan struct{}) {
	changed, raw, err := v.txn.FirstWatch(table, index, key)
	if stored, ok := must(raw, err).(*Record); ok {
		return *stored, true, changed
	}
	return record, false, changed
}

func each[Record any](results memdb.ResultIterator) iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for raw := results.Next(); raw != nil && yield(*raw.(*Record)); {
			raw = results.Next()
		}
	}
}

// Job returns a job.
func (v View) Job(id api.JobID) (Job, bool) {
	job, found, _ := v.WatchJob(id)
	return job, found
}

// WatchJob also returns a channel that is closed when the job changes.
func (v View) WatchJob(id api.JobID) (Job, bool, <-chan struct{}) {
	return find[Job](v, jobs, byID, string(id))
}

// JobByKey returns the job that a tenant submitted with an idempotency key.
func (v View) JobByKey(tenant, key string) (Job, bool) {
	job, found, _ := find[Job](v, jobs, byKey, tenant+"\x00"+key)
	return job, found
}

// JobsAfter yields the jobs whose Order is above order, oldest first.
func (v View) JobsAfter(order uint64) iter.Seq[Job] {
	return each[Job](must(v.txn.LowerBound(jobs, byOrder, order+1)))
}

// Records yields every job, task and lease.
func (v View) Records() iter.Seq[*Job] { return peek(must(v.txn.Get(jobs, byID))) }

// Live yields every job, task and lease that has not ended.
func (v View) Live() iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for _, index := range []string{byPlace, byParallel} {
			for job := range peek(must(v.txn.Get(jobs, index))) {
				if !yield(job) {
					return
				}
			}
		}
	}
}

// JobsOn yields the unfinished jobs on a host, or with "" those that have none,
// oldest first.
func (v View) JobsOn(host api.HostID) iter.Seq[*Job] {
	return peek(must(v.txn.Get(jobs, byPlace, string(host))))
}

// peek is each without the copying.
func peek(results memdb.ResultIterator) iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for raw := results.Next(); raw != nil && yield(raw.(*Job)); {
			raw = results.Next()
		}
	}
}

// Leases yields the jobs that are leases, oldest first.
func (v View) Leases() iter.Seq[Job] { return each[Job](must(v.txn.Get(jobs, byLease, ""))) }

// Image returns a tenant's image.
func (v View) Image(tenant, name string) (api.Image, bool) {
	image, found := must(v.txn.First(images, byID, tenant, name)).(*api.Image)
	if !found {
		return api.Image{}, false
	}
	return *image, true
}

// Images yields a tenant's images, by name.
func (v View) Images(tenant string) iter.Seq[api.Image] {
	return each[api.Image](must(v.txn.Get(images, byID+"_prefix", tenant, "")))
}

// AllImages yields every tenant's images.
func (v View) AllImages() iter.Seq[api.Image] { return each[api.Image](must(v.txn.Get(images, byID))) }

// Blobs yields every blob that is needed, after its tenant, and some more than once.
func (v View) Blobs() iter.Seq2[string, api.Blob] {
	return func(yield func(string, api.Blob) bool) {
		for job := range v.Records() {
			for _, blob := range job.Blobs() {
				if !yield(job.Tenant, blob) {
					return
				}
			}
		}
		for image := range v.AllImages() {
			if !yield(image.Tenant, image.Blob) {
				return
			}
		}
	}
}

// Histories yields every history.
func (v View) Histories() iter.Seq[History] { return each[History](must(v.txn.Get(histories, byID))) }

// WatchHost returns a host, and a channel that is closed when it changes.
func (v View) WatchHost(id api.HostID) (Host, bool, <-chan struct{}) {
	return find[Host](v, hosts, byID, string(id))
}

// Host returns a host.
func (v View) Host(id api.HostID) (Host, bool) {
	host, found, _ := v.WatchHost(id)
	return host, found
}

// Hosts yields every host.
func (v View) Hosts() iter.Seq[Host] { return each[Host](must(v.txn.Get(hosts, byID))) }

// Token returns the token with a hash.
func (v View) Token(hash string) (Token, bool) {
	token, found, _ := find[Token](v, tokens, byID, hash)
	return token, found
}

// Tokens yields every token whose hash starts with a prefix.
func (v View) Tokens(prefix string) iter.Seq[Token] {
	return each[Token](must(v.txn.Get(tokens, byID+"_prefix", prefix)))
}

// Tenant returns a tenant, with what it has in use.
func (v View) Tenant(name string) (api.Tenant, bool) {
	tenant, found, _ := find[api.Tenant](v, tenants, byID, name)
	tenant.Name, tenant.Used = name, v.tally(name).share()
	return tenant, found || name == api.DefaultTenant
}

// TenantNames returns those of every tenant, in order.
func (v View) TenantNames() []string {
	names := []string{api.DefaultTenant}
	for tenant := range each[api.Tenant](must(v.txn.Get(tenants, byID))) {
		names = append(names, tenant.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// AuditAfter yields the entries of the audit log that follow an ID.
func (v View) AuditAfter(id string) iter.Seq[api.AuditEntry] {
	return each[api.AuditEntry](must(v.txn.LowerBound(audit, byID, id+"!")))
}

// Runs yields every run, the latest to end first.
func (v View) Runs() iter.Seq[Run] { return each[Run](must(v.txn.GetReverse(runs, byID))) }

// HasRun reports whether there is a run with a key.
func (v View) HasRun(key string) bool {
	_, found, _ := find[Run](v, runs, byID, key)
	return found
}

// Outages yields every outage, the earliest first.
func (v View) Outages() iter.Seq[Outage] { return each[Outage](must(v.txn.Get(outages, byID))) }

// HasOutage reports whether there is an outage with a key.
func (v View) HasOutage(key string) bool {
	_, found, _ := find[Outage](v, outages, byID, key)
	return found
}

// Latest yields every job, the latest first.
func (v View) Latest() iter.Seq[*Job] { return peek(must(v.txn.GetReverse(jobs, byOrder))) }

// History returns what is known of a signature, which may be nothing.
func (v View) History(signature string) History {
	history, _, _ := find[History](v, histories, byID, signature)
	return history
}
