package commands

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
)

const exitCodesHelp = `Exits 0 if the job is on time, with the job's own code if it fails,
124 if it is late, 75 if it is refused, and 125 on an error of Pacer's own.`

func (s *session) runCommand() *cli.Command {
	return &cli.Command{
		Name: "run", Usage: "submit a job, follow it and fetch its outputs", ArgsUsage: commandArgs,
		Description: "For example:\n  pacer run --deadline 06:00 --work 40m --input data --output data.bz2 -- bzip2 data\n\n" +
			exitCodesHelp + "\nCtrl-C cancels the job. A hang-up or SIGTERM leaves it running.",
		Flags:  append(specFlags(), switchFlag("detach", "print the job's ID and return")),
		Action: s.withDraft(s.run),
	}
}

func (s *session) planCommand() *cli.Command {
	return &cli.Command{
		Name: "plan", Usage: "ask whether a job would be accepted, and reserve nothing", ArgsUsage: commandArgs,
		Description: "Exits 0 if it would be, and 75 if not.",
		Flags:       specFlags(),
		Action:      s.withDraft(s.plan),
	}
}

// withDraft checks the job before it looks for a cluster.
func (s *session) withDraft(action func(*cli.Context, *api.Client, draft) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		d, err := s.readDraft(c)
		if err != nil {
			return err
		}
		return connected(func(c *cli.Context, client *api.Client) error {
			defer d.closeSpool()
			if err := s.addStdin(c, &d); err != nil {
				return err
			}
			return action(c, client, d)
		})(c)
	}
}

func (s *session) plan(c *cli.Context, client *api.Client, d draft) error {
	if err := d.readInputs(s.meter("reading", api.TotalSize(d.AllInputs())), func(r *io.SectionReader) (api.Blob, error) { return api.CopyBlob(io.Discard, r) }); err != nil {
		return err
	}
	decision, err := api.Retry(c.Context, briefly, func() (api.Decision, error) { return client.Plan(c.Context, d.JobSpec) })
	if err != nil {
		return err
	}
	if !decision.Accepted {
		return s.refused(decision, s.line)
	}
	return answer(s.console, decision, func() {
		s.line("would be accepted: %s", decision.Reason)
		if !d.BestEffort() {
			s.line("deadline: %s", fullTime(d.Deadline))
		}
		if decision.Placement != nil {
			s.line("placement: %s", decision.Placement)
		}
		if decision.Forecast != nil {
			s.showForecast(d.JobSpec, decision.Forecast)
		}
	})
}

func (s *session) refused(d api.Decision, print func(string, ...any)) error {
	if err := answer(s.console, d, func() {
		print("refused: %s", d.Reason)
		if d.RetryAt != nil {
			print("try again in %s", api.FormatDuration(time.Until(*d.RetryAt).Round(time.Second)))
		} else if offer := d.EarliestStart; offer != nil {
			print("earliest that fits: --start %s --end %s", offer.Local().Format(time.RFC3339), d.EarliestDeadline.Local().Format(time.RFC3339))
		} else if offer := d.EarliestDeadline; offer != nil {
			print("earliest deadline that fits: %s (in %s)", offer.Local().Format(time.RFC3339), api.FormatDuration(time.Until(*offer).Round(time.Second)))
		}
	}); err != nil {
		return err
	}
	return exitCode(exitRefused)
}

func (s *session) run(c *cli.Context, client *api.Client, d draft) error {
	ctx := c.Context
	defer surviveBrokenPipes()()
	if (d.Image != "" || len(d.Stages) > 0) && len(d.AllInputs()) > 0 { // a mistyped name should not cost an upload
		if _, err := api.Retry(ctx, briefly, func() (api.Decision, error) { return client.Plan(ctx, d.JobSpec) }); err != nil {
			return err
		}
	}
	if err := d.readInputs(s.meter("uploading", api.TotalSize(d.AllInputs())), uploader(ctx, client)); err != nil {
		return err
	}
	// Ctrl-C does not cut this short, or there could be a job that nobody knows of.
	key := rand.Text()
	reply, err := api.Retry(ctx, briefly, func() (api.Answer, error) { return client.Submit(context.WithoutCancel(ctx), key, d.JobSpec) })
	if err != nil {
		return err
	}
	if !reply.Accepted {
		return s.refused(reply.Decision, s.say)
	}
	job := *reply.Job
	if s.say("accepted job %s: %s", job.ID, reply.Reason); job.Deadline != nil {
		s.say("deadline: %s", fullTime(*job.Deadline))
	}
	if c.Bool("detach") {
		return answer(s.console, job, func() { s.line("%s", job.ID) })
	}
	return s.seeThrough(ctx, client, job)
}

// seeThrough follows a job to its end and fetches its outputs. A log that cannot be
// shown, as when stdout has been closed, is an error that does not cost them.
func (s *session) seeThrough(ctx context.Context, client *api.Client, job api.Job) error {
	hasOutputs := slices.ContainsFunc(job.Spec.Graph(), func(stage api.Stage) bool { return len(stage.Outputs) > 0 })
	var logErr error
	ended, err := s.follow(ctx, client, job.ID, s.jobOutput())
	if err != nil && hasOutputs && ctx.Err() == nil && !errors.Is(err, api.ErrUnavailable) {
		s.say("no longer showing the job's log: %v", err)
		logErr = exitCode(exitError)
		ended, err = s.follow(ctx, client, job.ID, nil)
	}
	rejection, rejected := errors.AsType[*api.Error](err)
	switch {
	case errors.Is(context.Cause(ctx), errHungUp):
		s.fail(fmt.Errorf("%w; %s", errHungUp, howToResume(job.ID, hasOutputs)))
		return exitCode(exitInterrupted)
	case ctx.Err() != nil:
		return s.cancelOnInterrupt(ctx, client, job.ID)
	case rejected && rejection.Status < http.StatusInternalServerError: // which waiting again would meet too
		return fmt.Errorf("following job %s: %w", job.ID, err)
	case err != nil:
		return fmt.Errorf("%w; %s", err, howToResume(job.ID, hasOutputs))
	}
	if _, err := s.fetchOutputs(ctx, client, ended, "."); err != nil {
		if ctx.Err() != nil {
			s.say("job %s has ended, and `pacer job outputs %[1]s` fetches its outputs", job.ID)
		}
		return err
	}
	return cmp.Or(s.conclude(ended), logErr)
}

func howToResume(id api.JobID, hasOutputs bool) string {
	text := fmt.Sprintf("the job goes on, and `pacer job wait %s` picks it up", id)
	if hasOutputs {
		text += fmt.Sprintf("; then `pacer job outputs %s` fetches its outputs", id)
	}
	return text
}

func (s *session) cancelOnInterrupt(ctx context.Context, client *api.Client, id api.JobID) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), briefly)
	defer cancel()
	job, err := api.Retry(ctx, briefly, func() (api.Job, error) { return client.Cancel(ctx, id) })
	if err != nil {
		s.fail(fmt.Errorf("cancelling job %s: %w", id, err))
	} else {
		_ = s.conclude(job) // the exit code is the interrupt's
	}
	return exitCode(exitInterrupted)
}

// conclude says how a job ended, and returns that as an exit code.
func (s *session) conclude(job api.Job) error {
	s.say("%s", summary(job))
	if err := answer(s.console, job, nil); err != nil {
		return err
	}
	switch {
	case job.ExitCode != nil && *job.ExitCode != 0:
		return exitCode(*job.ExitCode)
	case job.Late() && (job.State == api.Succeeded || job.State == api.Failed && job.Spec.OnLate == api.OnLateKill):
		return exitCode(exitLate)
	case job.State != api.Succeeded:
		return exitCode(exitError)
	}
	return nil
}
