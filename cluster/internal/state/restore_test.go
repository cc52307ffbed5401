package state

import (
	"crypto/rand"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
)

func TestARestoreThatIsCutShortOrInterruptedChangesNothing(t *testing.T) {
	past := newReplay(t)
	for range 3 {
		job := newJob(api.JobID(rand.Text()), 1)
		for range 5000 {
			job.Spec.Command = append(job.Spec.Command, rand.Text())
		}
		past.do(Command{Submit: job})
	}
	for cut := 0; ; cut++ {
		r := newReplay(t)
		r.submit("present", 1)
		commands, err := RestoreCommands(time.Time{}, past.View(), r.index+1, api.AuditEntry{})
		if err != nil || len(commands) < 3 {
			t.Fatalf("%d commands: %v", len(commands), err)
		}
		for i, command := range commands {
			if i == cut { // a new leader's first entry is not a command
				r.index++
			}
			r.index++
			r.State = restored(t, saved(t, r.View()))
			if err := r.Apply(r.index, command); (i >= cut) != errors.Is(err, ErrStale) {
				t.Fatalf("part %d, after a cut at %d: %v", i, cut, err)
			}
		}
		_, stands := r.View().Job("present")
		jobs, whole := len(slices.Collect(r.View().Records())), cut == len(commands)
		if whole && (stands || jobs != 3) || !whole && (!stands || jobs != 1) {
			t.Fatalf("after a cut at %d of %d there are %d jobs", cut, len(commands), jobs)
		}
		if whole {
			return
		}
	}
}
