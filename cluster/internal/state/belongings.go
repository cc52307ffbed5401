package state

import (
	"fmt"
	"iter"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// This file has what else a tenant keeps in the cluster. These records too are stored as they are.

// DataSet is one version of one.
type DataSet struct {
	api.DataSet
	Pieces []api.File `json:"pieces"` // as in api.DataPush
}

// DataKey is that of a version in its table.
func DataKey(d api.DataSet) string {
	return keyOf(d.Tenant, keyOf(d.Name, fmt.Sprintf("%09d", d.Version)))
}

func (d *DataSet) apply(s *State) {
	s.deleteDataSet(DataKey(d.DataSet))
	s.DataSets.put(DataKey(d.DataSet), d)
	s.refer(d.Tenant, +1, blobsOf(d.Pieces)...)
}

func (s *State) deleteDataSet(key string) {
	if d := s.DataSets.Get(key); d != nil {
		s.refer(d.Tenant, -1, blobsOf(d.Pieces)...)
		s.DataSets.delete(key)
	}
}

// DataName says which version of a data set is current. Others are kept only while a job has them.
type DataName struct {
	Tenant  string `json:"tenant"`
	Name    string `json:"name"`
	Version int    `json:"version"`
}

// Key is n's in its table.
func (n DataName) Key() string { return keyOf(n.Tenant, n.Name) }

func (n DataName) apply(s *State) { s.DataNames.put(n.Key(), n) }

// CurrentData returns the current version of a tenant's data set, or nil.
func (v *View) CurrentData(tenant, name string) *DataSet {
	return v.DataSets.Get(DataKey(api.DataSet{Tenant: tenant, Name: name, Version: v.DataNames.Get(keyOf(tenant, name)).Version}))
}

// DataVersions yields all the versions of that which are kept, oldest first.
func (v *View) DataVersions(tenant, name string) iter.Seq[*DataSet] {
	return Prefixed(&v.DataSets, keyOf(tenant, keyOf(name, "")))
}

// DataReaders yields a tenant's unfinished jobs that have any data set.
func (v *View) DataReaders(tenant string) iter.Seq[*model.Job] { return Of(&v.dataReaders, tenant) }

// Secret is a value that only the servers' key opens.
type Secret struct {
	Tenant string    `json:"tenant"`
	Name   string    `json:"name"`
	Sealed []byte    `json:"sealed"`
	Size   api.Bytes `json:"size_bytes"`
	SetAt  time.Time `json:"set_at"`
}

// Key is s's in its table.
func (s Secret) Key() string { return keyOf(s.Tenant, s.Name) }

func (s Secret) apply(to *State) { to.Secrets.put(s.Key(), s) }

// Secret returns a tenant's secret.
func (v *View) Secret(tenant, name string) (Secret, bool) { return v.Secrets.Find(keyOf(tenant, name)) }

// Notification is one that has yet to be delivered.
type Notification struct {
	ID   string           `json:"id"` // they sort in the order that they were made
	URL  string           `json:"url"`
	Body api.Notification `json:"body"`
}

// Key sorts by n's tenant, and then by its age.
func (n *Notification) Key() string { return keyOf(n.Body.Data.Tenant, n.ID) }

func (n *Notification) apply(s *State) {
	s.deleteNotification(n.Key())
	s.Notifications.put(n.Key(), n)
	s.recount(n.Body.Data.Tenant, func(t *tally) { t.notifications++ })
}

func (s *State) deleteNotification(key string) {
	if n := s.Notifications.Get(key); n != nil {
		s.Notifications.delete(key)
		s.recount(n.Body.Data.Tenant, func(t *tally) { t.notifications-- })
	}
}

// Undelivered returns how many notifications a tenant has.
func (v *View) Undelivered(tenant string) int { return v.tallies.Get(tenant).notifications }

// Of yields a tenant's records, from a table whose keys begin with their tenant.
func Of[Record any](table *Table[string, Record], tenant string) iter.Seq[Record] {
	return Prefixed(table, keyOf(tenant, ""))
}
