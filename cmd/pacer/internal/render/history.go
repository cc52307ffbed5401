package render

import (
	"strconv"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Outages prints a table of them.
func (c *Console) Outages(outages []api.Outage) {
	rows := [][]string{{"HOST", "DOWN", "FOR", "SOURCE"}}
	for _, o := range outages {
		length, source := "-", "seen"
		if !o.Up.IsZero() {
			length = api.FormatDuration(o.Up.Sub(o.Down))
		}
		if o.Imported {
			source = "imported"
		}
		rows = append(rows, []string{o.Host, o.Down.Local().Format(time.RFC3339), length, source})
	}
	c.Table(rows)
}

// Refusals prints a table of them.
func (c *Console) Refusals(all []api.Refusals) {
	rows := [][]string{{"DAY", "FOR WANT OF", "REFUSED", "THEIR WORK", "MOST VCPUS", "MOST MEMORY", "MOST DISK"}}
	for _, r := range all {
		rows = append(rows, []string{r.Date, string(r.Shortage), strconv.Itoa(r.Count), r.Work.String(), strconv.Itoa(r.CPUs), r.Memory.String(), r.Disk.String()})
	}
	c.Table(rows)
}
