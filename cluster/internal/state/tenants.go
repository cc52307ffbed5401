package state

import (
	"slices"
)

// removeTenant leaves nothing for a later tenant of the same name to see.
func (c change) removeTenant(name string) {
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
		if day.Tenant == name {
			must(0, c.txn.Delete(days, &day))
		}
	}
	must(c.txn.DeleteAll(images, byID+"_prefix", name, ""))
	must(c.txn.DeleteAll(tenants, byID, name))
	must(c.txn.DeleteAll(tallies, byID, name))
}
