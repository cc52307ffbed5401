package dashboard

import (
	"fmt"
	"html/template"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
)

var functions = template.FuncMap{
	"verdict":    verdictOf,
	"when":       when,
	"leaseState": api.Lease.Standing,
	"last":       func(runs []api.ScheduledRun) []api.ScheduledRun { return runs[max(0, len(runs)-1):] },
	"runTone":    runTone,
	"chance":     api.FormatChance,
	"percent":    func(share float64) int { return int(100 * share) },
	"spaced":     func(kind api.EventKind) string { return strings.ReplaceAll(string(kind), "_", " ") },
}

// when is in UTC. The script puts it in the reader's own zone.
func when(t time.Time) template.HTML {
	return template.HTML(fmt.Sprintf(`<time datetime="%s">%s</time>`, t.UTC().Format(time.RFC3339), t.UTC().Format("2006-01-02 15:04:05Z")))
}

// verdict answers whether a job will make it. Its tone is good, bad or plain.
type verdict struct{ Tone, Word, Detail string }

func verdictOf(job api.Job) verdict {
	between := func(a, b time.Time) string { return api.FormatDuration(b.Sub(a).Abs()) }
	switch due, ends := job.Deadline, job.ExpectedFinish; {
	case job.State == api.Cancelled:
		return verdict{"plain", "Cancelled", ""}
	case job.State == api.Failed || job.State == api.Lost:
		return verdict{"bad", "Failed", job.Reason}
	case job.Late():
		return verdict{"bad", "Late", "by " + between(*due, *job.FinishedAt)}
	case job.State.Final() && due != nil:
		return verdict{"good", "On time", between(*due, *job.FinishedAt) + " to spare"}
	case job.State.Final():
		return verdict{"good", "Done", ""}
	case due == nil:
		return verdict{"plain", "Best effort", job.Standing()}
	case time.Now().After(*due):
		return verdict{"bad", "Overdue", "by " + between(*due, time.Now())}
	case job.AtRisk && ends != nil && ends.After(*due):
		return verdict{"bad", "At risk", "expected " + between(*due, *ends) + " late"}
	case job.AtRisk:
		return verdict{"bad", "At risk", ""}
	case ends != nil && ends.Before(*due):
		return verdict{"good", "On track", "expected " + between(*due, *ends) + " early"}
	}
	return verdict{"good", "On track", job.Standing()}
}

func runTone(run api.ScheduledRun) string {
	switch {
	case run.State == api.Succeeded && run.Margin() >= 0:
		return "good"
	case run.Job != "" && (!run.State.Final() || run.State == api.Cancelled):
		return "plain"
	}
	return "bad"
}
