package scheduler

import (
	"fmt"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/reject"
	"github.com/pacer-vm/pacer/cluster/internal/state"
	"github.com/pacer-vm/pacer/internal/model"
)

const (
	keptCheckpoints   = 2  // of a series: the last, and one to fall back on
	listedCheckpoints = 20 // stay on record
)

// AddCheckpoint is a host's word that a checkpoint is whole in the blob store. It is safe to repeat.
type AddCheckpoint struct {
	Host       api.HostID
	Attempt    model.AttemptID
	Platform   api.Platform
	Usage      api.Usage
	Size, Sent api.Bytes
	Pause      time.Duration
	Blobs      []api.Blob // see state.Checkpoint
}

func (e AddCheckpoint) decide(s *step) (None, error) {
	a := s.Attempt(e.Attempt)
	if a == nil || !a.Assigned() || a.Host != e.Host {
		return None{}, reject.NotFound("job", e.Attempt.Series)
	}
	earlier, number := s.CheckpointsOf(a.ID.Series), 1
	if len(earlier) > 0 {
		last := earlier[len(earlier)-1]
		if slices.Equal(last.Blobs, e.Blobs) {
			return None{}, nil
		}
		number = last.Number + 1
	}
	s.apply(&state.Checkpoint{
		Series: a.ID.Series, Number: number, Attempt: a.ID.Number, Tenant: a.Tenant, At: s.now, Platform: e.Platform,
		Usage: s.inWork(a, e.Usage), Size: e.Size, Sent: e.Sent, Pause: api.Seconds(e.Pause.Seconds()), Blobs: e.Blobs,
	})
	s.keepCheckpoints(a.ID.Series, keptCheckpoints)
	for _, c := range earlier {
		if c.Number <= number-listedCheckpoints && len(c.Blobs) == 0 {
			s.apply(state.Delete{Table: state.Checkpoints, Key: c.Key()})
		}
	}
	return None{}, nil
}

// usableCheckpoints returns those of a series that are not obsolete, the latest last.
func (s *step) usableCheckpoints(series api.JobID) []*state.Checkpoint {
	return slices.DeleteFunc(s.CheckpointsOf(series), func(c *state.Checkpoint) bool { return c.Obsolete })
}

// keepCheckpoints makes all of a series obsolete but the latest few.
func (s *step) keepCheckpoints(series api.JobID, few int) {
	usable := s.usableCheckpoints(series)
	for _, c := range usable[:max(0, len(usable)-few)] {
		s.retire(*c, "")
	}
}

func (s *step) retire(c state.Checkpoint, fault string) {
	c.Obsolete, c.Fault = true, fault
	s.apply(&c)
}

// reviewCheckpoints retires those that an attempt's end leaves no use for. A program that has failed, or a
// guest that has crashed, may have gone wrong before them, so its next try starts afresh.
func (s *step) reviewCheckpoints(a *model.Attempt) {
	switch outcome := a.End.Outcome; {
	case outcome == model.Unrestored:
		s.retire(*s.Checkpoint(a.ID.Series, a.Origin.Checkpoint), a.End.Reason)
	case outcome == model.Moved, outcome == model.Lost && a.Retries > 0:
	default:
		s.keepCheckpoints(a.ID.Series, 0)
	}
}

// tryAgain queues the attempt after one that has ended, and returns why there is one and where it starts. Retries
// limit the tries that come to nothing, so one that has left a checkpoint to resume from uses none up.
func (s *step) tryAgain(a *model.Attempt) (news string) {
	next := a.Next()
	if slices.ContainsFunc(s.usableCheckpoints(a.ID.Series), func(c *state.Checkpoint) bool { return c.Attempt == a.ID.Number }) {
		next.Retries = a.Retries
	}
	return a.End.Reason + s.queueFromCheckpoint(*next, a.Origin != nil && a.Origin.Checkpoint > 0)
}

// queueFromCheckpoint has an attempt start from the last usable checkpoint, if there is one. It says so, in words to add to a reason.
func (s *step) queueFromCheckpoint(a model.Attempt, hadOne bool) (news string) {
	a.Origin = nil
	if usable := s.usableCheckpoints(a.ID.Series); len(usable) > 0 {
		c := usable[len(usable)-1]
		a.Origin = &model.Origin{Checkpoint: c.Number, Platform: c.Platform, Size: c.Size, Usage: c.Usage}
		news = fmt.Sprint("; it resumes from checkpoint ", c.Number)
	} else if hadOne {
		news = "; it starts afresh"
	}
	s.put(&a)
	return news
}

// giveUpUnfitCheckpoint has a waiting attempt fall back if no host could restore its checkpoint, and reports
// whether it did. With no host at all there is nothing to gain by that, and the one that it needs may return.
func (s *step) giveUpUnfitCheckpoint(a *model.Attempt) bool {
	if s.refresh().Len() == 0 || s.isOffered(a.Origin.Platform) {
		return false
	}
	fault := fmt.Sprint("no host has ", a.Origin.Platform)
	s.retire(*s.Checkpoint(a.ID.Series, a.Origin.Checkpoint), fault)
	news := fmt.Sprintf("checkpoint %d is of no use: %s", a.Origin.Checkpoint, fault) + s.queueFromCheckpoint(*a, true)
	s.ownerOf(a).announceOf(a, api.EventRetried, news)
	return true
}

// ForgetBlobs says that the blobs of some obsolete checkpoints have been deleted, as far as no other needs them.
type ForgetBlobs struct{ Of []*state.Checkpoint }

func (e ForgetBlobs) decide(s *step) (None, error) {
	for _, deleted := range e.Of {
		if c := s.Checkpoints.Get(deleted.Key()); c != nil {
			emptied := *c
			emptied.Blobs = nil
			s.apply(&emptied)
		}
	}
	return None{}, nil
}
