// Package state is the replicated state machine: what the log's commands add up
// to. Applying a command reads no clock and no random number, so every server
// arrives at the same state. It does not import Raft.
package state

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/hashicorp/go-memdb"

	"github.com/pacer-vm/pacer/api"
)

const (
	jobs      = "jobs"
	hosts     = "hosts"
	tokens    = "tokens"
	histories = "histories"
	images    = "images"
	tenants   = "tenants"
	audit     = "audit"
	tallies   = "tallies"
	runs      = "runs"
	outages   = "outages"

	events = "events"
	days   = "days"

	byID    = "id" // the name that memdb requires
	byOrder = "order"
	byKey   = "key"
	byPlace = "place"
	byLease = "lease"
	byJob   = "job"
	bySplit = "split"
)

// jobIndex indexes some jobs by a string, and then by age. Its methods take any
// because memdb's do.
type jobIndex func(*Job) (key string, indexed bool)

func (index jobIndex) FromObject(record any) (bool, []byte, error) {
	job := record.(*Job)
	key, indexed := index(job)
	if !indexed {
		return false, nil, nil
	}
	return true, binary.BigEndian.AppendUint64([]byte(key+"\x00"), job.Order), nil
}

func (jobIndex) FromArgs(args ...any) ([]byte, error) { return []byte(args[0].(string) + "\x00"), nil }

// orderIndex indexes jobs, but not their tasks, by age.
type orderIndex struct{}

func (orderIndex) FromObject(record any) (bool, []byte, error) {
	job := record.(*Job)
	return job.Task == nil, binary.BigEndian.AppendUint64(nil, job.Order), nil
}

func (orderIndex) FromArgs(args ...any) ([]byte, error) {
	return binary.BigEndian.AppendUint64(nil, args[0].(uint64)), nil
}

func schema() *memdb.DBSchema {
	table := func(name, idField string, more ...*memdb.IndexSchema) *memdb.TableSchema {
		t := &memdb.TableSchema{Name: name, Indexes: map[string]*memdb.IndexSchema{
			byID: {Name: byID, Unique: true, Indexer: &memdb.StringFieldIndex{Field: idField}},
		}}
		for _, index := range more {
			t.Indexes[index.Name] = index
		}
		return t
	}
	return &memdb.DBSchema{Tables: map[string]*memdb.TableSchema{
		tenants:   table(tenants, "Name"),
		audit:     table(audit, "ID"),
		runs:      table(runs, "Key"),
		outages:   table(outages, "Key"),
		days:      table(days, "Key"),
		events:    table(events, "ID", &memdb.IndexSchema{Name: byJob, Indexer: &memdb.StringFieldIndex{Field: "Job"}}),
		tallies:   table(tallies, "Tenant"),
		hosts:     table(hosts, "ID"),
		tokens:    table(tokens, "Hash"),
		histories: table(histories, "Signature"),
		images: {Name: images, Indexes: map[string]*memdb.IndexSchema{byID: {Name: byID, Unique: true, Indexer: &memdb.CompoundIndex{
			Indexes: []memdb.Indexer{&memdb.StringFieldIndex{Field: "Tenant"}, &memdb.StringFieldIndex{Field: "Name"}},
		}}}},
		jobs: table(jobs, "ID",
			&memdb.IndexSchema{Name: byLease, AllowMissing: true, Indexer: jobIndex(func(j *Job) (string, bool) { return "", j.Lease != nil })},
			&memdb.IndexSchema{Name: byOrder, Unique: true, AllowMissing: true, Indexer: orderIndex{}},
			&memdb.IndexSchema{Name: bySplit, AllowMissing: true, Indexer: jobIndex(func(j *Job) (string, bool) { return "", j.Split() && !j.State.Final() })},
			&memdb.IndexSchema{Name: byJob, AllowMissing: true, Indexer: jobIndex(func(j *Job) (string, bool) {
				if j.Task == nil {
					return "", false
				}
				return string(j.Task.Job), true
			})},
			&memdb.IndexSchema{Name: byKey, AllowMissing: true, Indexer: jobIndex(func(j *Job) (string, bool) {
				return j.Tenant + "\x00" + j.Key, j.Key != ""
			})},
			&memdb.IndexSchema{Name: byPlace, AllowMissing: true, Indexer: jobIndex(func(j *Job) (string, bool) {
				return string(j.Host), j.Host != "" && !j.State.Final() || j.waiting()
			})},
		),
	}}
}

// State is the database. It is safe for concurrent use.
type State struct{ db *memdb.MemDB }

// New returns an empty state.
func New() *State { return &State{must(memdb.NewMemDB(schema()))} }

// Fork returns a state that starts as s is now, and then goes its own way. It
// takes no time, since they share all that has not changed.
func (s *State) Fork() *State { return &State{s.db.Snapshot()} }

// View is the state at one instant. It never changes, and needs no closing.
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

// Records yields every job, task and lease. Its caller must not change one.
func (v View) Records() iter.Seq[*Job] { return peek(must(v.txn.Get(jobs, byID))) }

// Live yields every job, task and lease that has not ended. Its caller must not change one.
func (v View) Live() iter.Seq[*Job] {
	return func(yield func(*Job) bool) {
		for _, index := range []string{byPlace, bySplit} {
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
func (v View) JobsOn(host api.HostID) iter.Seq[Job] {
	return each[Job](must(v.txn.Get(jobs, byPlace, string(host))))
}

// Peek is JobsOn without the copying. Its caller must not change a job.
func (v View) Peek(host api.HostID) iter.Seq[*Job] {
	return peek(must(v.txn.Get(jobs, byPlace, string(host))))
}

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

// Latest yields every job, the latest first. Its caller must not change one.
func (v View) Latest() iter.Seq[*Job] { return peek(must(v.txn.GetReverse(jobs, byOrder))) }

// History returns what is known of a signature, which may be nothing.
func (v View) History(signature string) History {
	history, _, _ := find[History](v, histories, byID, signature)
	return history
}
