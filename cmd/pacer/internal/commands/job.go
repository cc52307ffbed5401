package commands

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/remote"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/render"
)

func (s *session) jobCommand() *cli.Command {
	return &cli.Command{Name: "job", Usage: "look at jobs, and change them", Subcommands: []*cli.Command{
		{Name: "list", Usage: "list jobs, oldest first", Action: list(s, (*api.Client).Jobs, s.Jobs)},
		{Name: "show", Usage: "show a job", ArgsUsage: "ID", Action: show(s, (*api.Client).Job, s.Job)},
		{Name: "tasks", Usage: "list a job's tasks", ArgsUsage: "ID", Action: show(s, (*api.Client).Tasks, s.Tasks)},
		{Name: "attempts", Usage: "list the guests that have been started for a job, and how each ended", ArgsUsage: "ID", Action: show(s, (*api.Client).Attempts, s.Attempts)},
		{
			Name: "logs", Usage: "print a job's stdout and stderr", ArgsUsage: "ID", Action: withJobOrTask(s.printLogs),
			Description: "Those of a job of many tasks are theirs in order, each when it and all before it have ended.",
			Flags: []cli.Flag{&cli.BoolFlag{Name: "follow", Aliases: []string{"f"}, Usage: "go on until the job ends", DisableDefaultText: true}, taskFlag(),
				&cli.IntFlag{Name: "attempt", Usage: "start with attempt `N`, from 1", DefaultText: "the last"}},
		},
		{
			Name: "exec", Usage: "run a command, or a shell, in a running job's guest", ArgsUsage: "ID " + commandArgs, Action: withJobOrTask(s.exec),
			Description: "It runs beside the program, in its directory, and exits with the command's own code.", Flags: []cli.Flag{taskFlag()},
		},
		{
			Name: "rerun", Usage: "submit a job that has ended again, with any flags changed", ArgsUsage: "ID " + commandArgs, Action: withJob(s.rerun),
			Description: "It has as long as the first had, unless --deadline is given.\n\n" + exitCodesHelp, Flags: runFlags(),
		},
		{Name: "wait", Usage: "wait for a job to end", ArgsUsage: "ID", Description: exitCodesHelp, Action: withJob(s.waitForJob)},
		{Name: "cancel", Usage: "stop a job", ArgsUsage: "ID", Action: withJob(s.cancelJob)},
		{
			Name: "extend", Usage: "move a job's deadline, if the new one can be kept", ArgsUsage: "ID [TIME]", Action: withJob(s.extendJob),
			Description: "Exits 75 if it cannot, and the job then keeps the deadline it had.",
			Flags:       []cli.Flag{&cli.StringFlag{Name: "deadline", Usage: "the new `TIME`: 90s from now, 06:00 or RFC 3339"}},
		},
		{
			Name: "outputs", Usage: "fetch a finished job's outputs", ArgsUsage: "ID", Action: withJobOrTask(s.getOutputs),
			Flags: []cli.Flag{&cli.StringFlag{Name: "dir", Usage: "write them below `DIR`", Value: "."}, taskFlag()},
		},
	}}
}

func withJob(action func(*cli.Context, *api.Client, api.Job) error) cli.ActionFunc {
	return withItem((*api.Client).Job, action)
}

// show is the action of a command that prints what its ID names.
func show[Item any](s *session, get func(*api.Client, context.Context, api.JobID) (Item, error), plain func(Item)) cli.ActionFunc {
	return withItem(get, func(_ *cli.Context, _ *api.Client, item Item) error { return s.Answer(item, func() { plain(item) }) })
}

// withItem is the action of a command whose first argument is an ID.
func withItem[ID ~string, Item any](get func(*api.Client, context.Context, ID) (Item, error), action func(*cli.Context, *api.Client, Item) error) cli.ActionFunc {
	return connected(func(c *cli.Context, client *api.Client) error {
		id := ID(strings.ToLower(strings.TrimSpace(c.Args().First())))
		if id == "" {
			return errors.New("the ID is empty")
		}
		item, err := remote.Retry(c.Context, func() (Item, error) { return get(client, c.Context, id) })
		if err != nil {
			return err
		}
		return action(c, client, item)
	})
}

func (s *session) printLogs(c *cli.Context, client *api.Client, job api.Job) (err error) {
	var stdout, stderr strings.Builder
	logs := s.jobOutput()
	if s.JSON {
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
	return s.Answer(map[api.Stream]string{api.Stdout: stdout.String(), api.Stderr: stderr.String()}, nil)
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
	job, err := remote.Retry(c.Context, func() (api.Job, error) { return client.Cancel(c.Context, id) })
	if err != nil {
		return err
	}
	return s.Answer(job, func() {
		if job.State != api.Cancelled {
			s.Line("too late to cancel: %s", render.JobSummary(job))
		} else {
			s.Line("%s", render.JobSummary(job))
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
	reply, err := remote.Retry(c.Context, func() (api.Answer, error) { return client.Extend(c.Context, job.ID, deadline) })
	if err != nil {
		return err
	}
	if !reply.Accepted {
		return s.refused(reply.Decision, s.Say)
	}
	return s.Answer(reply.Job, func() { s.Line("job %s is now due %s", job.ID, render.FullTime(deadline)) })
}

func (s *session) getOutputs(c *cli.Context, client *api.Client, job api.Job) error {
	if !job.State.Final() {
		return fmt.Errorf("job %s is %s and has no outputs yet; `pacer job wait %[1]s` waits for it", job.ID, job.State)
	}
	fetched, err := s.mover(client).FetchOutputs(c.Context, job, c.String("dir"))
	if err != nil {
		return err
	}
	return s.Answer(fetched, func() {
		if len(job.Outputs) == 0 {
			s.Say("job %s has no outputs", job.ID)
		}
		for _, output := range fetched {
			s.Line("%s", output.Name)
		}
	})
}

func taskFlag() cli.Flag {
	return &cli.StringFlag{Name: "task", Usage: "only those of `TASK`: STAGE/INDEX, or an index if there is one stage"}
}

// withJobOrTask is withJob, but passes on the task that --task names, if it is given.
// A second attempt at a straggler stands for its task only if it succeeded.
func withJobOrTask(action func(*cli.Context, *api.Client, api.Job) error) cli.ActionFunc {
	return withJob(func(c *cli.Context, client *api.Client, job api.Job) error {
		if !c.IsSet("task") {
			return action(c, client, job)
		}
		name := strings.TrimSpace(c.String("task"))
		graph := job.Spec.Graph()
		if len(graph) == 1 && !strings.Contains(name, "/") {
			name = graph[0].Name + "/" + name
		}
		tasks, err := remote.Retry(c.Context, func() ([]api.Job, error) { return client.Tasks(c.Context, job.ID) })
		if err != nil {
			return err
		}
		tasks = slices.DeleteFunc(tasks, func(t api.Job) bool {
			if t.Task == nil {
				t.Task = &api.Task{Stage: api.OnlyStage}
			}
			return !strings.EqualFold(t.Task.String(), name) || t.Task.Second && t.State != api.Succeeded
		})
		if len(tasks) == 0 {
			return fmt.Errorf("job %s has no task %q; `pacer job tasks %[1]s` lists them", job.ID, c.String("task"))
		}
		return action(c, client, tasks[len(tasks)-1])
	})
}
