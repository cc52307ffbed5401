package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
)

// A notification is stored in the same step as what it tells of, and deleted once it has been taken. So each arrives at least once.

// maxUndelivered is how many notifications are kept for a tenant. Past that, the oldest goes.
const maxUndelivered = 10_000

// announce makes an event of some news of a job or a lease, and has it posted if the job asks for that.
func (s *step) announce(of model.Submission, kind api.EventKind, detail string) {
	if job := s.Jobs.Get(of.ID); job != nil && job.Spec.Notify != "" {
		for _, about := range s.notificationsOf(job, kind) {
			s.notify(job.Spec.Notify, about, newsOf(job, detail))
		}
	}
	s.addEvent(state.Event{Kind: kind, Job: of.ID, Schedule: of.Schedule, Tenant: of.Tenant, Detail: detail})
}

// notificationsOf returns what is posted for an event. A job that comes to be at risk again and again is posted once.
func (s *step) notificationsOf(job *model.Job, kind api.EventKind) []api.NotificationType {
	switch {
	case kind == api.EventAtRisk && !slices.ContainsFunc(slices.Collect(s.EventsOf(job.ID)), func(e *state.Event) bool { return e.Kind == kind }):
		return []api.NotificationType{api.JobAtRisk}
	case kind == api.EventLate:
		return []api.NotificationType{api.JobLate}
	case kind == api.EventFinished && (job.State == api.Failed || job.State == api.Lost):
		return []api.NotificationType{api.JobFailed, api.JobFinished}
	case kind == api.EventFinished:
		return []api.NotificationType{api.JobFinished}
	}
	return nil
}

func newsOf(job *model.Job, detail string) api.News {
	news := api.News{Tenant: job.Tenant, Job: job.ID, Name: job.Spec.Name, Schedule: job.Schedule, State: job.State, Detail: detail}
	if !job.BestEffort() {
		news.Deadline = new(job.Deadline)
	}
	if !job.BestEffort() && job.State.Final() {
		news.OnTime = new(job.State == api.Succeeded && !job.Late())
	}
	return news
}

// notifyRefusal tells of a job that will not exist.
func (s *step) notifyRefusal(job *model.Job, v Verdict) {
	if job.Spec.Notify != "" && !v.Provisional {
		news := newsOf(job, v.Reason)
		news.Job = ""
		s.notify(job.Spec.Notify, api.JobRefused, news)
	}
}

// announceSchedule tells of a schedule's run that is due at a time, and perhaps of all that follow.
func (s *step) announceSchedule(sch *state.Schedule, kind api.EventKind, due time.Time, detail string) {
	if url := sch.Spec.Job.Notify; url != "" {
		about := map[api.EventKind]api.NotificationType{api.EventRefused: api.ScheduleRefused, api.EventOnTrack: api.ScheduleOnTrack}[kind]
		s.notify(url, about, api.News{Tenant: sch.Tenant, Schedule: sch.Spec.Name, Deadline: &due, Detail: detail})
	}
	s.addEvent(state.Event{Kind: kind, Schedule: sch.Spec.Name, Tenant: sch.Tenant, Detail: detail})
}

func (s *step) addEvent(event state.Event) {
	event.At = s.now
	event.ID = fmt.Sprintf("%012d-000001", s.nextVersion()) // as long as those of format 3, which it must sort after
	s.apply(&event)
}

func (s *step) notify(url string, about api.NotificationType, news api.News) {
	if s.Undelivered(news.Tenant) >= maxUndelivered {
		var oldest *state.Notification
		for oldest = range state.Of(&s.Notifications, news.Tenant) {
			break
		}
		s.apply(state.Delete{Table: state.Notifications, Key: oldest.Key()})
	}
	// With the time in it, a cluster that is built anew repeats no ID of the old one's.
	id := fmt.Sprintf("msg_%012d_%x", s.nextVersion(), s.now.UnixMilli())
	s.apply(&state.Notification{ID: id, URL: url, Body: api.Notification{Type: about, Timestamp: s.now, Data: news}})
}

// Delivered forgets a notification that has been taken, or given up on.
type Delivered struct{ Key string }

func (e Delivered) decide(s *step) (None, error) {
	s.apply(state.Delete{Table: state.Notifications, Key: e.Key})
	return None{}, nil
}
