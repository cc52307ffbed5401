package state

import (
	"slices"
	"time"
)

// Removal is the latest removal of a tenant. It is kept, so that no snapshot can bring the
// tenant back, and a later one of the same name can be told from it.
type Removal struct {
	Tenant string    `json:"tenant"`
	At     time.Time `json:"at"`
}

// Removal returns the latest removal of a tenant with a name, if there has been one.
func (v View) Removal(tenant string) (Removal, bool) {
	removal, found, _ := find[Removal](v, removals, byID, tenant)
	return removal, found
}

// Owner tells a tenant from every earlier one of its name.
func (v View) Owner(tenant string) string {
	if removal, found := v.Removal(tenant); found {
		return tenant + " since " + removal.At.Format(time.RFC3339Nano)
	}
	return tenant
}

// removeTenant leaves nothing for a later tenant of the same name to see. Its usage
// is kept apart for the operator, if keepUsage is set.
func (c change) removeTenant(name string, keepUsage bool) {
	for _, job := range slices.Collect(c.JobsAfter(0)) {
		if job.Tenant == name {
			must(c.txn.DeleteAll(histories, byID, job.Signature))
			for _, task := range slices.Collect(c.Tasks(job.ID)) {
				must(c.txn.DeleteAll(histories, byID, task.Signature))
			}
			c.dropJob(job)
		}
	}
	for _, token := range slices.Collect(c.Tokens("")) {
		if token.Subject == name && token.Role != HostRole && token.RevokedAt.IsZero() {
			token.RevokedAt = c.at
			put(c, tokens, token)
		}
	}
	for _, run := range slices.Collect(c.Runs()) {
		if run.Tenant == name {
			must(0, c.txn.Delete(runs, &run))
		}
	}
	for _, day := range slices.Collect(c.DaysFrom("")) {
		if day.Tenant != name || !day.RemovedAt.IsZero() {
			continue
		}
		must(0, c.txn.Delete(days, &day))
		if keepUsage {
			day.Key += " removed " + c.at.Format(time.RFC3339Nano)
			day.RemovedAt = c.at
			put(c, days, day)
		}
	}
	must(c.txn.DeleteAll(images, byID+"_prefix", name, ""))
	must(c.txn.DeleteAll(tenants, byID, name))
	must(c.txn.DeleteAll(tallies, byID, name))
	put(c, removals, Removal{name, c.at})
}
