package state

import (
	"encoding/binary"

	"github.com/hashicorp/go-memdb"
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
	removals  = "removals"
	parts     = "parts"
	offsets   = "offsets"

	events = "events"
	days   = "days"

	byID       = "id" // the name that memdb requires
	byOrder    = "order"
	byKey      = "key"
	byPlace    = "place"
	byLease    = "lease"
	byJob      = "job"
	byParallel = "parallel"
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
		removals:  table(removals, "Tenant"),
		parts:     table(parts, "Key"),
		offsets:   table(offsets, "Key"),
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
			&memdb.IndexSchema{Name: byParallel, AllowMissing: true, Indexer: jobIndex(func(j *Job) (string, bool) { return "", j.Parallel() && !j.State.Final() })},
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
