package render

import (
	"fmt"
	"strings"
	"time"
)

// FullTime writes a time with its day and zone.
func FullTime(t time.Time) string { return t.Local().Format("Mon 2006-01-02 15:04:05 MST") }

// shortTime leaves out the date if it is today's.
func shortTime(t *time.Time, now time.Time) string {
	if t == nil {
		return "-"
	}
	if local := t.Local(); local.Format(time.DateOnly) != now.Format(time.DateOnly) {
		return local.Format("2006-01-02 15:04")
	}
	return t.Local().Format(time.TimeOnly)
}

func percent(share float64) string { return fmt.Sprintf("%d%%", int(100*share)) }

func progressBar(share float64) string {
	const cells = 16
	full := min(cells, max(0, int(share*cells)))
	return fmt.Sprintf("%s%s %4s", strings.Repeat("█", full), strings.Repeat("░", cells-full), percent(share))
}
