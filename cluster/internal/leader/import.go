package leader

import (
	"context"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

func checkHistory(h api.History) error {
	if n := len(h.Runs) + len(h.Outages); n > api.MaxImport {
		return Invalid("there are %d records; the limit is %d in one call", n, api.MaxImport)
	}
	tomorrow := now().Add(24 * time.Hour) // a log's zone may be mistaken
	for _, run := range h.Runs {
		if run.EndedAt.Before(run.SubmittedAt) || run.EndedAt.After(tomorrow) || api.CPUTime(run.Wall) > api.MaxWork || run.CPUTime > api.MaxWork*api.CPUTime(run.CPUs) {
			return Invalid("run %.40q ends before its submission or in the future, or takes more than %s", run.ID, api.MaxWork)
		}
	}
	for _, o := range h.Outages {
		if o.Host == "" || o.Down.Year() < 1970 || o.Down.After(tomorrow) || !o.Up.IsZero() && o.Up.Before(o.Down) {
			return Invalid("an outage of %.40q at %s has no host, is before 1970 or in the future, or ends before it begins", o.Host, o.Down.Format(time.RFC3339))
		}
	}
	return nil
}

// ImportHistory adds the records that the state has not got. It leaves out the runs that there is no room for.
func (l *Leader) ImportHistory(ctx context.Context, h api.History) (result api.Imported, err error) {
	if err := checkHistory(h); err != nil {
		return result, err
	}
	oldest, n := "", 0 // the key of the last run that there is room for
	for run := range l.State.View().Runs() {
		if n++; n == api.MaxRuns {
			oldest = run.Key
			break
		}
	}
	var with edition
	cmd := state.Command{Audit: Audit(ctx, "history.import", "")}
	err = l.decide(ctx, func(r *round) error {
		seen := map[string]bool{}
		for _, run := range h.Runs {
			switch run := state.NewRun(run); {
			case seen[run.Key] || r.HasRun(run.Key):
				result.Known++
			case run.Key < oldest:
				result.Old++
			default:
				cmd.Runs, seen[run.Key] = append(cmd.Runs, run), true
			}
		}
		for _, o := range h.Outages {
			// Pacer sees for itself whether the host is still down. An end that is yet to come
			// would make every failure until then a part of this one.
			if o.Up.IsZero() || o.Up.After(r.at) {
				o.Up = o.Down
			}
			if outage := state.NewOutage(o); seen[outage.Key] || r.HasOutage(outage.Key) {
				result.Known++
			} else {
				outage.ImportedAt = r.at
				cmd.Outages, seen[outage.Key] = append(cmd.Outages, outage), true
			}
		}
		if result.Added = len(cmd.Runs) + len(cmd.Outages); result.Added == 0 {
			return nil
		}
		err := r.propose(cmd)
		with = r.edition()
		return err
	})
	if len(cmd.Runs) > 0 && err == nil {
		l.learner.recall(with)
	}
	if len(cmd.Outages) == 0 || err != nil {
		return result, err
	}
	l.actuary.fit(l.State)
	return result, l.decide(ctx, func(r *round) error { // so that the very next job is placed by it
		for host := range r.Hosts() {
			r.refresh(host.ID)
		}
		return nil
	})
}
