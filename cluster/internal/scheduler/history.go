package scheduler

import (
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// ImportHistory adds the runs and outages that the state has not got. It leaves out the runs that there is no room for.
type ImportHistory api.History

func (e ImportHistory) decide(s *step) (result api.Imported, err error) {
	if err := e.check(s.now); err != nil {
		return result, err
	}
	oldest, n := "", 0 // the key of the last run that there is room for
	for run := range s.Runs.Backward() {
		n++
		if n == api.MaxRuns {
			oldest = run.Key
			break
		}
	}
	for _, logged := range e.Runs {
		switch run := state.NewRun(logged); {
		case s.Runs.Has(run.Key):
			result.Known++
		case run.Key < oldest:
			result.Old++
		default:
			s.apply(run)
			result.Added++
		}
	}
	for _, logged := range e.Outages {
		outage := state.Outage{Host: strings.ToLower(logged.Host), Down: logged.Down.UTC(), Up: logged.Up.UTC(), ImportedAt: s.now}
		// Pacer sees for itself whether the host is still down. An end that is yet to come
		// would make every failure until then a part of this one.
		if outage.Up.IsZero() || outage.Up.After(s.now) {
			outage.Up = outage.Down
		}
		if s.Outages.Has(outage.Key()) {
			result.Known++
		} else {
			s.apply(outage)
			result.Added++
		}
	}
	if result.Added > 0 {
		audit(s, "history.import", "")
	}
	return result, nil
}

func (e ImportHistory) check(now time.Time) error {
	if n := len(e.Runs) + len(e.Outages); n > api.MaxImport {
		return reject.Invalid("there are %d records; the limit is %d in one call", n, api.MaxImport)
	}
	tomorrow := now.Add(24 * time.Hour) // a log's zone may be mistaken
	for _, run := range e.Runs {
		if run.EndedAt.Before(run.SubmittedAt) || run.EndedAt.After(tomorrow) || api.CPUTime(run.Wall) > api.MaxWork || run.CPUTime > api.MaxWork*api.CPUTime(run.CPUs) {
			return reject.Invalid("run %.40q ends before its submission or in the future, or takes more than %s", run.ID, api.MaxWork)
		}
	}
	for _, o := range e.Outages {
		if o.Host == "" || o.Down.Year() < 1970 || o.Down.After(tomorrow) || !o.Up.IsZero() && o.Up.Before(o.Down) {
			return reject.Invalid("an outage of %.40q at %s has no host, is before 1970 or in the future, or ends before it begins", o.Host, o.Down.Format(time.RFC3339))
		}
	}
	return nil
}
