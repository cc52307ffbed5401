package render

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Attempts prints a table of a job's, and one of their checkpoints.
func (c *Console) Attempts(attempts []api.Attempt) {
	now := time.Now()
	rows := [][]string{{"TASK", "ATTEMPT", "HOST", "STARTED", "ENDED", "CPU", "FROM", "RESULT"}}
	for _, a := range attempts {
		rows = append(rows, []string{
			taskName(a.Task), strconv.Itoa(a.Number), string(a.Host),
			shortTime(a.StartedAt, now), shortTime(a.EndedAt, now), a.CPUTime.String(), a.Origin(), attemptResult(a),
		})
	}
	c.Table(rows)
	rows = [][]string{{"TASK", "ATTEMPT", "CHECKPOINT", "TAKEN", "PROGRESS", "SIZE", "SENT", "PAUSE", "FAULT"}}
	for _, a := range attempts {
		for _, k := range a.Checkpoints {
			rows = append(rows, []string{
				taskName(a.Task), strconv.Itoa(a.Number), strconv.Itoa(k.Number), shortTime(&k.At, now), fmt.Sprintf("%.0f%%", 100*k.Progress),
				k.Size.String(), k.Sent.String(), api.FormatDuration(k.Pause.Duration()), cmp.Or(k.Fault, "-"),
			})
		}
	}
	if len(rows) > 1 {
		c.Line("")
		c.Table(rows)
	}
}

// attemptResult says how an attempt ended, or else how far it has come.
func attemptResult(a api.Attempt) string {
	switch {
	case a.End == nil && a.StartedAt == nil:
		return string(api.Starting)
	case a.End == nil:
		return string(api.Running)
	case a.Reason != "":
		return *a.End + ": " + a.Reason
	case a.ExitCode != nil && *a.ExitCode != 0:
		return fmt.Sprintf("%s: exit code %d", *a.End, *a.ExitCode)
	}
	return *a.End
}
