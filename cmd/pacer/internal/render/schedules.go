package render

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/pacer-vm/pacer/api"
)

// Schedules prints a table of them.
func (c *Console) Schedules(schedules []api.Schedule) {
	rows := [][]string{{"NAME", "TENANT", "STATE", "DUE", "ZONE", "WINDOW", "RESERVED", "NEXT DUE", "LAST RUN"}}
	for _, s := range schedules {
		last := "-"
		if len(s.Runs) > 0 {
			last = s.Runs[len(s.Runs)-1].Standing()
		}
		rows = append(rows, []string{s.Name, s.Tenant, string(s.State), s.Due, s.Zone, s.Window.String(), s.Reserved.String(), shortTime(s.NextDue, time.Now()), last})
	}
	c.Table(rows)
}

// Schedule prints all that is known of one, with its latest runs.
func (c *Console) Schedule(s api.Schedule) {
	const shownRuns = 14
	rows := [][]string{
		{"name", s.Name}, {"tenant", s.Tenant}, {"state", string(s.State)}, {"reason", s.Reason},
		{"due", fmt.Sprintf("%s (%s)", s.Due, s.Zone)}, {"window", s.Window.String()}, {"job", api.Job{Spec: s.Job}.FullTitle()},
		{"publishes", s.Job.Publish}, {"notifies", s.Job.Notify},
	}
	if s.NextDue != nil {
		rows = append(rows, []string{"next run", nextRun(s)}, []string{"reserved", fmt.Sprintf("%s of work, on %s", s.Reserved, english.Plural(len(s.Hosts), "host", ""))})
	}
	c.Table(slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" }))
	if len(s.Runs) == 0 {
		return
	}
	c.Line("")
	rows = [][]string{{"DUE", "JOB", "RESULT", "CPU", "RESERVED", "REASON"}}
	for _, run := range s.Runs[max(0, len(s.Runs)-shownRuns):] {
		rows = append(rows, []string{shortTime(&run.Due, time.Now()), cmp.Or(string(run.Job), "-"), run.Standing(), run.CPUTime.String(), run.Reserved.String(), run.Reason})
	}
	c.Table(rows)
}

// Booked prints the answer to a schedule that has been accepted.
func (c *Console) Booked(answer api.ScheduleAnswer) {
	s := answer.Schedule
	c.Line("accepted schedule %s: %s", s.Name, answer.Reason)
	if answer.Assumes != "" {
		c.Line("assumes: %s", answer.Assumes)
	}
	if n := len(s.Runs); n > 0 && s.Runs[n-1].Job != "" && !s.Runs[n-1].State.Final() {
		c.Line("under way: job %s, due %s", s.Runs[n-1].Job, FullTime(s.Runs[n-1].Due))
	}
	if s.NextDue != nil {
		c.Line("next run: %s", nextRun(*s))
	}
}

func nextRun(s api.Schedule) string {
	return fmt.Sprintf("starts %s, due %s", FullTime(*s.NextStart), FullTime(*s.NextDue))
}
