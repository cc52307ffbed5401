package render

import (
	"cmp"
	"strconv"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// DataSets prints a table of them.
func (c *Console) DataSets(all []api.DataSet) {
	rows := [][]string{{"NAME", "TENANT", "VERSION", "FILES", "SIZE", "CREATED", "BY JOB"}}
	for _, d := range all {
		rows = append(rows, []string{
			d.Name, d.Tenant, strconv.Itoa(d.Version), strconv.Itoa(d.Files), d.Size.String(), shortTime(&d.CreatedAt, time.Now()), cmp.Or(string(d.Job), "-"),
		})
	}
	c.Table(rows)
}

// Secrets prints a table of their names.
func (c *Console) Secrets(secrets []api.Secret) {
	rows := [][]string{{"NAME", "TENANT", "SET"}}
	for _, s := range secrets {
		rows = append(rows, []string{s.Name, s.Tenant, shortTime(&s.SetAt, time.Now())})
	}
	c.Table(rows)
}

// Deliveries prints a table of them.
func (c *Console) Deliveries(all []api.Delivery) {
	rows := [][]string{{"SINCE", "TYPE", "OF", "URL", "TRIES", "FAULT"}}
	for _, d := range all {
		n := d.Notification
		rows = append(rows, []string{
			shortTime(&n.Timestamp, time.Now()), string(n.Type), cmp.Or(string(n.Data.Job), n.Data.Schedule, n.Data.Name), d.URL, strconv.Itoa(d.Tries), d.Fault,
		})
	}
	c.Table(rows)
}
