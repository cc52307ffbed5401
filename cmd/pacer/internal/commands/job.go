package commands

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
)

func (s *session) jobCommand() *cli.Command {
	return &cli.Command{Name: "job", Usage: "look at jobs, and change them", Subcommands: []*cli.Command{
		{Name: "list", Usage: "list jobs, oldest first", Action: ask(s, func(c *cli.Context, client *api.Client) ([]api.Job, error) { return client.Jobs(c.Context) }, s.listJobs)},
		{Name: "show", Usage: "show a job", ArgsUsage: "ID", Action: withJob(s.showJob)},
		{Name: "tasks", Usage: "list a job's tasks", ArgsUsage: "ID", Action: withItem((*api.Client).Tasks, func(_ *cli.Context, _ *api.Client, tasks []api.Job) error {
			return answer(s.console, tasks, func() { s.listTasks(tasks) })
		})},
		{
			Name: "logs", Usage: "print a job's stdout and stderr", ArgsUsage: "ID", Action: narrowed(s.printLogs),
			Description: "Those of a job of many tasks are theirs in order, each when it and all before it have ended.",
			Flags: []cli.Flag{&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "go on until the job ends", DisableDefaultText: true}, taskFlag(),
				&cli.IntFlag{Name: "attempt", Usage: "start with attempt `N`, from 1", DefaultText: "the last"}},
		},
		{Name: "wait", Usage: "wait for a job to end", ArgsUsage: "ID", Description: exitCodesHelp, Action: withJob(s.waitForJob)},
		{Name: "cancel", Usage: "stop a job", ArgsUsage: "ID", Action: withJob(s.cancelJob)},
		{
			Name: "extend", Usage: "move a job's deadline, if the new one can be kept", ArgsUsage: "ID [TIME]", Action: withJob(s.extendJob),
			Description: "Exits 75 if it cannot, and the job then keeps the deadline it had.",
			Flags:       []cli.Flag{&cli.StringFlag{Name: "deadline", Usage: "the new `TIME`: 90s from now, 06:00 or RFC 3339"}},
		},
		{
			Name: "outputs", Usage: "fetch a finished job's outputs", ArgsUsage: "ID", Action: narrowed(s.getOutputs),
			Flags: []cli.Flag{&cli.StringFlag{Name: "dir", Usage: "write them below `DIR`", Value: "."}, taskFlag()},
		},
	}}
}

func withJob(action func(*cli.Context, *api.Client, api.Job) error) cli.ActionFunc {
	return withItem((*api.Client).Job, action)
}

// withItem is the action of a command whose first argument is an ID.
func withItem[ID ~string, Item any](get func(*api.Client, context.Context, ID) (Item, error), action func(*cli.Context, *api.Client, Item) error) cli.ActionFunc {
	return connected(func(c *cli.Context, client *api.Client) error {
		id := ID(strings.ToLower(strings.TrimSpace(c.Args().First())))
		if id == "" {
			return errors.New("the ID is empty")
		}
		item, err := api.Retry(c.Context, briefly, func() (Item, error) { return get(client, c.Context, id) })
		if err != nil {
			return err
		}
		return action(c, client, item)
	})
}

func (s *session) listJobs(jobs []api.Job) {
	rows, now := [][]string{{"ID", "TENANT", "STATE", "PROGRESS", "CPU", "DEADLINE", "FINISHED", "JOB"}}, time.Now()
	for _, job := range jobs {
		rows = append(rows, []string{
			string(job.ID), job.Tenant, job.Standing(), percent(job.Progress), job.CPUTime.String(),
			shortTime(job.Deadline, now), shortTime(job.FinishedAt, now), job.Title(),
		})
	}
	s.table(rows)
}

func (s *session) showJob(_ *cli.Context, _ *api.Client, job api.Job) error {
	return answer(s.console, job, func() {
		if s.table(details(job)); job.Stages != nil {
			s.showStages(job)
		}
	})
}

func (s *session) printLogs(c *cli.Context, client *api.Client, job api.Job) (err error) {
	var stdout, stderr strings.Builder
	logs := s.jobOutput()
	if s.json {
		logs = newLogCopier(&stdout, &stderr)
	}
	logs.attempt = max(1, loggedAttempts(job))
	if first := c.Int("attempt"); c.IsSet("attempt") {
		if first < 1 || first > logs.attempt {
			return fmt.Errorf("there is no log of attempt %d: the last is %d, and those of a job of many tasks need --task", first, logs.attempt)
		}
		logs.attempt = first
	}
	if c.Bool("follow") {
		_, err = s.follow(c.Context, client, job.ID, logs)
	} else {
		err = logs.catchUp(c.Context, client, job)
	}
	if err != nil {
		return err
	}
	return answer(s.console, map[api.Stream]string{api.Stdout: stdout.String(), api.Stderr: stderr.String()}, nil)
}

func (s *session) waitForJob(c *cli.Context, client *api.Client, job api.Job) error {
	job, err := s.follow(c.Context, client, job.ID, nil)
	if err != nil {
		return err
	}
	return s.conclude(job)
}

func (s *session) cancelJob(c *cli.Context, client *api.Client, job api.Job) error {
	id := job.ID
	job, err := api.Retry(c.Context, briefly, func() (api.Job, error) { return client.Cancel(c.Context, id) })
	if err != nil {
		return err
	}
	return answer(s.console, job, func() {
		if job.State != api.Cancelled {
			s.line("too late to cancel: %s", summary(job))
		} else {
			s.line("%s", summary(job))
		}
	})
}

func (s *session) extendJob(c *cli.Context, client *api.Client, job api.Job) error {
	if c.IsSet("deadline") == (c.NArg() == 2) {
		return usageError(c, errors.New("give the new deadline once, such as --deadline 06:00"))
	}
	deadline, err := s.parseDeadline(c.String("deadline") + c.Args().Get(1))
	if err != nil {
		return err
	}
	reply, err := api.Retry(c.Context, briefly, func() (api.Answer, error) { return client.Extend(c.Context, job.ID, deadline) })
	if err != nil {
		return err
	}
	if !reply.Accepted {
		return s.refused(reply.Decision, s.say)
	}
	return answer(s.console, reply.Job, func() { s.line("job %s is now due %s", job.ID, fullTime(deadline)) })
}

func (s *session) getOutputs(c *cli.Context, client *api.Client, job api.Job) error {
	if !job.State.Final() {
		return fmt.Errorf("job %s is %s and has no outputs yet; `pacer job wait %[1]s` waits for it", job.ID, job.State)
	}
	fetched, err := s.fetchOutputs(c.Context, client, job, c.String("dir"))
	if err != nil {
		return err
	}
	return answer(s.console, fetched, func() {
		if len(job.Outputs) == 0 {
			s.say("job %s has no outputs", job.ID)
		}
		for _, output := range fetched {
			s.line("%s", output.Name)
		}
	})
}
