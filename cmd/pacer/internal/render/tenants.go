package render

import (
	"cmp"
	"encoding/csv"
	"fmt"
	"strconv"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Tenants prints a table of them.
func (c *Console) Tenants(tenants []api.Tenant) {
	rows := [][]string{{"NAME", "WORK RESERVED", "MEMORY RESERVED", "QUEUED", "STORED"}}
	for _, t := range tenants {
		rows = append(rows, []string{
			t.Name, usedOf(t.Used.Work, t.Quota.Work), usedOf(t.Used.Memory, t.Quota.Memory), usedOf(t.Used.Queued, t.Quota.Queued),
			usedOf(t.Used.Storage, t.Quota.Storage),
		})
	}
	c.Table(rows)
}

func usedOf[T api.CPUTime | api.Bytes | int](used, quota T) string {
	if quota <= 0 {
		return fmt.Sprint(used)
	}
	return fmt.Sprintf("%v of %v", used, quota)
}

// Tokens prints a table of them.
func (c *Console) Tokens(tokens []api.Token) {
	now := time.Now()
	rows := [][]string{{"ID", "ROLE", "TENANT", "STATE", "NAME"}}
	for _, t := range tokens {
		state := "good"
		switch {
		case !t.RevokedAt.IsZero():
			state = "revoked"
		case t.ExpiresAt.After(now):
			state = "good until " + shortTime(&t.ExpiresAt, now)
		case !t.ExpiresAt.IsZero():
			state = "expired"
		}
		rows = append(rows, []string{t.ID, string(t.Role), cmp.Or(t.Tenant, "-"), state, t.Name})
	}
	c.Table(rows)
}

// Audit prints a table of the audit log's entries.
func (c *Console) Audit(entries []api.AuditEntry) {
	rows := [][]string{{"TIME", "TOKEN", "WHO", "ACTION", "TARGET"}}
	for _, e := range entries {
		rows = append(rows, []string{e.At.Local().Format(time.DateTime), e.Token, e.Who, e.Action, e.Target})
	}
	c.Table(rows)
}

// Usage prints a table of what each tenant has used.
func (c *Console) Usage(usage []api.TenantUsage) {
	rows := [][]string{{"TENANT", "JOBS", "ON TIME", "LATE", "FAILED", "CPU", "MEMORY", "STORAGE"}}
	for _, u := range usage {
		row := append(jobCounts(u), u.CPUTime.String(), fmt.Sprintf("%.2f GiB-hours", u.MemoryGiBHours), fmt.Sprintf("%.2f GiB-days", u.StorageGiBDays))
		if !u.RemovedAt.IsZero() {
			row = append(row, "removed "+u.RemovedAt.Format(time.RFC3339))
		}
		rows = append(rows, row)
	}
	c.Table(rows)
}

// UsageCSV is Usage as CSV. A tenant's name begins with a letter or a digit, so no spreadsheet runs it.
func (c *Console) UsageCSV(usage []api.TenantUsage) error {
	rows := [][]string{{"tenant", "jobs", "on_time", "late", "failed", "cpu_seconds", "removed_at", "memory_gib_hours", "storage_gib_days"}}
	for _, u := range usage {
		var removed string
		if !u.RemovedAt.IsZero() {
			removed = u.RemovedAt.Format(time.RFC3339)
		}
		rows = append(rows, append(jobCounts(u), fmt.Sprintf("%.2f", float64(u.CPUTime)), removed, fmt.Sprintf("%.4f", u.MemoryGiBHours), fmt.Sprintf("%.4f", u.StorageGiBDays)))
	}
	return csv.NewWriter(c.Stdout).WriteAll(rows)
}

func jobCounts(u api.TenantUsage) []string {
	return []string{u.Tenant, strconv.Itoa(u.Jobs), strconv.Itoa(u.OnTime), strconv.Itoa(u.Late), strconv.Itoa(u.Failed)}
}
