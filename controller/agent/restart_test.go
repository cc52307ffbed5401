package agent

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/controller"
	"github.com/pacer-vm/pacer/controller/agent/attempt"
	"github.com/pacer-vm/pacer/controller/agent/storage"
	"github.com/pacer-vm/pacer/hypervisor"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/wait"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

func TestTheNextAgentAdoptsARunningGuestAndPacesItWithNoServer(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job := r.paced("job", 10, time.Minute)
		leave := r.run(job)
		r.awaitQuota(job)
		startedAt := r.status(job).StartedAt
		leave()
		time.Sleep(2 * time.Second)

		r.setDown(true)
		r.startAgent()
		r.awaitQuota(job)
		r.setDown(false)
		got := r.awaitSuccess(job)
		r.wantJustInTime(job)
		if starts := r.guest(job).Starts; starts != 1 || !near(got.CPUTime, 10) || !got.StartedAt.Equal(startedAt) {
			t.Errorf("after %d starts, the first at %v, the result is %+v", starts, startedAt, got)
		}
	})
}

func TestAJobThatEndsWithNoAgentLosesNothing(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job := r.bestEffort("job", func(g *guest) {
			g.boot()
			g.print(protocol.Stdout, "before\n")
			g.work(5)
			g.printUnheard(protocol.Stdout, "after\n")
			g.exit(protocol.Exit{}, file("answer", "42"))
		})
		job.Spec.Outputs = []string{"answer"}
		leave := r.run(job)
		r.awaitStart(job)
		leave()
		time.Sleep(2 * attempt.SilenceLimit)

		r.startAgent()
		got := r.awaitSuccess(job)
		if log := r.content(got.Logs[api.Stdout]); log != "before\nafter\n" || len(got.Outputs) != 1 || !near(got.CPUTime, 5) {
			t.Errorf("the result is %+v, with log %q", got, log)
		}
	})
}

func TestAResultThatNoServerTookIsHandedInByTheNextAgent(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job := r.bestEffort("job", func(g *guest) {
			g.boot()
			g.work(2)
			g.exit(protocol.Exit{}, file("answer", "42"))
		})
		job.Spec.Outputs = []string{"answer"}
		leave := r.run(job)
		r.awaitStart(job)
		r.setDown(true)
		r.await("its end", func() bool { return !r.guest(job).Running })
		leave()

		r.setDown(false)
		r.startAgent()
		if got := r.awaitSuccess(job); len(got.Outputs) != 1 || r.content(got.Outputs[0].Blob) != "42" || r.guest(job).Starts != 1 {
			t.Errorf("after %d starts the result is %+v", r.guest(job).Starts, got)
		}
	})
}

func TestAGuestThatWentWithNoAgentIsNotStartedAgain(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job := r.bestEffort("job", neverEnds)
		leave := r.run(job)
		r.awaitStart(job)
		leave()
		if err := r.driver.Stop(t.Context(), job.String()); err != nil {
			t.Fatal(err)
		}
		r.startAgent()
		r.awaitEnd(job, agentapi.Vanished, "its guest is gone")
		if starts := r.guest(job).Starts; starts != 1 {
			t.Errorf("it started %d times", starts)
		}
	})
}

func TestAnAttemptThatHasBegunAndHasNoRecordIsNotStartedAgain(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job := r.bestEffort("job", computes(1))
		job.Begun = true
		r.run(job)
		r.awaitEnd(job, agentapi.Vanished, "its guest is gone")
		if r.guest(job).Starts != 0 {
			t.Error("it was started")
		}
	})
}

func TestAGuestWithNoRecordIsRemoved(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		stray := r.bestEffort("stray", (*guest).hang)
		halfMade := storage.AttemptDir(r.config.Dir, stray.String())
		if err := errors.Join(r.driver.Start(t.Context(), hypervisor.Spec{Name: stray.String(), CPUs: 1}), os.MkdirAll(halfMade, 0o700)); err != nil {
			t.Fatal(err)
		}
		r.startAgent()
		r.awaitNoGuests()
		if _, err := os.Stat(halfMade); err == nil || r.guest(stray).Running {
			t.Errorf("its directory: %v; its guest: %+v", err, r.guest(stray))
		}
	})
}

func TestARecordOfANewerVersionIsRefusedAndItsGuestLeftAlone(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		job := r.bestEffort("job", neverEnds)
		leave := r.run(job)
		r.awaitStart(job)
		leave()
		path := filepath.Join(storage.AttemptDir(r.config.Dir, job.String()), "record.json")
		if err := os.WriteFile(path, []byte(`{"v":99,"attempt":"in a new form"}`), 0o600); err != nil {
			t.Fatal(err)
		}
		if err := r.newAgent().run(t.Context()); err == nil || !strings.Contains(err.Error(), "its format is version 99") {
			t.Errorf("the agent ended with %v", err)
		}
		if _, err := os.Stat(path); err != nil || !r.guest(job).Running {
			t.Errorf("its record: %v; its guest: %+v", err, r.guest(job))
		}
	})
}

func TestStopGuestsEndsThemAndSaysSo(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		r.config.StopGuests = true
		job, waiting := r.bestEffort("job", neverEnds), r.reserved("waiting", 5, time.Hour, 2*time.Hour, neverEnds)
		leave := r.run(job, waiting)
		r.awaitStart(job)
		leave()
		r.awaitEnd(job, agentapi.Vanished, "its host was shut down")
		r.awaitNoGuests()
		if result, ok := r.result(waiting); ok {
			t.Errorf("an attempt that had not begun was used up: %+v", result)
		}
	})
}

// slowCurve holds up the control loop just as a job ends.
type slowCurve struct {
	Controller
	asked wait.Signal
}

func (c slowCurve) Curve(id api.JobID, total api.CPUTime) controller.Curve {
	c.asked.Raise()
	time.Sleep(sampleTimeout)
	return c.Controller.Curve(id, total)
}

func TestAGuestIsNotReleasedUntilItsResultIsRecorded(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		asked := wait.NewSignal()
		r.config.Controller = func(cpus int) Controller { return slowCurve{controller.NewHost(cpus), asked} }
		job := r.bestEffort("job", computes(2))
		r.run(job)
		<-asked
		r.await("its end", func() bool { return !r.guest(job).Running })
		if records, err := storage.ReadRecords(r.config.Dir); err != nil || len(records) != 1 || records[0].Outcome == nil {
			t.Errorf("its guest has powered off, and the next agent would find no result: %v", err)
		}
	})
}
