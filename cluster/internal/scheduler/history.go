package scheduler

import (
	"fmt"
	"slices"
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

// FindOutages returns those that go by a host's ID or its name, or with "" all. The host need not have joined.
func FindOutages(view *state.View, name string) (found []state.Outage) {
	names := []string{strings.ToLower(name)}
	if host, err := FindHost(view, api.HostID(name)); err == nil {
		names = append(names, string(host.ID), strings.ToLower(host.Machine.Name))
	}
	for o := range view.Outages.All() {
		if name == "" || slices.Contains(names, o.Host) {
			found = append(found, o)
		}
	}
	return found
}

// RemoveOutages removes a host's imported outage that began in some second, or if that is zero all of them. It answers with those.
type RemoveOutages struct {
	Host string
	Down time.Time
}

func (e RemoveOutages) decide(s *step) ([]state.Outage, error) {
	removed := slices.DeleteFunc(FindOutages(s.View, e.Host), func(o state.Outage) bool {
		return o.ImportedAt.IsZero() || !e.Down.IsZero() && o.Down.Unix() != e.Down.Unix()
	})
	if len(removed) == 0 {
		return nil, fmt.Errorf("%w; `pacer history outages` shows those on record", reject.NotFound("imported outage of host", e.Host))
	}
	for _, o := range removed {
		s.apply(state.Delete{Table: state.Outages, Key: o.Key()})
	}
	audit(s, "history.remove", e.Host)
	return removed, nil
}
