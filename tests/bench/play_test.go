package bench

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/simulator"
)

// job is a simulator's job with a real program to play it. Both kinds of run
// therefore share their scenarios and their scoring.
type job struct {
	simulator.Job
	program program
	flags   []string // for spin
	// bystander marks a job that is cancelled when the rest have ended.
	bystander bool
}

// outcome is a job and what became of it.
type outcome struct {
	job
	simulator.Outcome
	id api.JobID
}

func (o outcome) onTime() bool { return o.Accepted && o.Took > 0 && o.Took <= o.Deadline }

// play submits each job at its time, and waits for all but the bystanders.
func (h host) play(p costs, jobs []job, hogs ...simulator.Hog) []outcome {
	specs := make([]api.JobSpec, len(jobs))
	for i, j := range jobs {
		specs[i] = h.spec(p, j)
	}
	began := time.Now()
	for _, hog := range hogs {
		defer runHog(h.b, hog)()
	}
	accepted := make([]*api.Job, len(jobs))
	for i, j := range jobs {
		time.Sleep(time.Until(began.Add(j.Submit)))
		if j.Deadline > 0 {
			specs[i].Deadline = began.Add(j.Submit + j.Deadline)
		}
		// A job with no name of its own learns from no other.
		specs[i].Name = cmp.Or(j.Name, fmt.Sprint(began.UnixNano(), "-", i))
		specs[i].Env = map[string]string{"JOB": specs[i].Name}
		accepted[i] = h.submit(specs[i])
	}

	outcomes := make([]outcome, len(jobs))
	for i, j := range jobs {
		outcomes[i].job = j
		if accepted[i] != nil && !j.bystander {
			done := h.await(accepted[i])
			outcomes[i].id = done.ID
			outcomes[i].Outcome = simulator.Outcome{Accepted: true, Took: done.FinishedAt.Sub(began) - j.Submit, Used: done.CPUTime}
		}
	}
	for i, j := range jobs {
		if j.bystander {
			outcomes[i].Outcome = h.dismiss(accepted[i])
		}
	}
	return outcomes
}

func (h host) spec(p costs, j job) api.JobSpec {
	var units []int
	for _, phase := range j.Program.Phases {
		units = append(units, int(phase/p.unit[j.program.name]))
	}
	spec := j.program.spec(h, units...)
	spec.Command = slices.Insert(spec.Command, 1, j.flags...)
	if j.Program.Every > 0 {
		spec.Command = slices.Insert(spec.Command, 1, "-every", j.Program.Every.String())
	}
	if j.Program.Silent {
		spec.Progress = "regex:^never (\\d+)%$"
	}
	spec.Work, spec.Finish, spec.CPUs = j.Work, j.Finish, j.CPUs
	return spec
}

// dismiss cancels a bystander, which must not have failed.
func (h host) dismiss(job *api.Job) simulator.Outcome {
	if job == nil {
		h.b.Fatal("a bystander was refused")
	}
	last, err := h.Cancel(h.b.Context(), job.ID)
	check(h.b, err)
	if last.State != api.Cancelled && last.State != api.Succeeded {
		h.b.Fatalf("a bystander %s: %s", last.State, last.Reason)
	}
	return simulator.Outcome{Accepted: true, Used: last.CPUTime}
}

// runHog keeps a CPU busy from outside any guest, until its time is up or stop
// is called.
func runHog(b *testing.B, hog simulator.Hog) (stop func()) {
	ctx, cancel := context.WithTimeout(b.Context(), hog.Until)
	loop := exec.CommandContext(ctx, "sh", "-c", fmt.Sprintf("sleep %f; while :; do :; done", hog.From.Seconds()))
	check(b, loop.Start())
	return func() {
		cancel()
		_ = loop.Wait() // it was killed
	}
}

// simulate is play on virtual time.
func simulate(b *testing.B, p policy, cpus int, boot api.CPUTime, jobs []job, hogs ...simulator.Hog) []outcome {
	s := simulator.Scenario{
		Seed: 1, CPUs: cpus, Boot: boot, Hogs: hogs,
		Controller: func(cpus int) simulator.Controller { return p.steering(cpus) },
	}
	for _, j := range jobs {
		s.Jobs = append(s.Jobs, j.Job)
	}
	simulated, _, err := simulator.Run(s)
	check(b, err)
	outcomes := make([]outcome, len(jobs))
	for i, o := range simulated {
		outcomes[i] = outcome{job: jobs[i], Outcome: o}
	}
	return outcomes
}

// describe lists every job under go test -v, for finding the cause of a miss.
func describe(outcomes []outcome) {
	for _, o := range outcomes {
		if testing.Verbose() && o.Accepted {
			fmt.Printf("%8s %-9s %v declared %s, used %s, due in %s, %+.2fs to spare\n", o.Submit.Round(time.Second),
				o.program.name, o.Program.Phases, o.Work, o.Used, o.Deadline.Round(time.Second), (o.Deadline - o.Took).Seconds())
		}
	}
}
