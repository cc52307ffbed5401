package main

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
)

// specFlags are the flags that run and plan share.
func specFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "deadline", Usage: "finish by `TIME`: 90s, 06:00 or RFC 3339; without one the job is best-effort"},
		&cli.StringFlag{Name: "work", Usage: "the most CPU time the program needs, as a `DURATION`: 20s, 3h"},
		&cli.StringFlag{Name: "finish", Usage: "`by` the deadline, as early as can be, or at it, as late as is safe", DefaultText: "by"},
		&cli.StringFlag{Name: "on-late", Usage: "`continue` or kill a job that misses its deadline", DefaultText: "continue"},
		&cli.IntFlag{Name: "cpus", Usage: "give the guest `N` vCPUs", Value: api.DefaultCPUs},
		&cli.StringFlag{Name: "memory", Usage: "give the guest this `SIZE` of memory", DefaultText: "256M"},
		&cli.StringSliceFlag{Name: "env", KeepSpace: true, Usage: "set `K=V` in the program's environment; K alone passes on yours"},
		&cli.StringSliceFlag{Name: "input", KeepSpace: true, Usage: "put the file or directory at `PATH` in the job's working directory"},
		&cli.StringSliceFlag{Name: "output", KeepSpace: true, Usage: "bring the file or directory `NAME` back from there"},
		&cli.StringFlag{Name: "progress", Usage: "follow `SOURCE`: input:NAME or regex:EXPR", DefaultText: "lines of DONE/TOTAL in $PACER_PROGRESS"},
		&cli.IntFlag{Name: "retries", Usage: "start again up to `N` times if the guest is lost", Value: api.DefaultRetries},
		&cli.StringFlag{Name: "name", Usage: "show the job as `NAME`"},
	}
}

// draft is a job whose inputs are still on the tenant's disk.
type draft struct {
	api.JobSpec
	sources []string // the path of each input
}

// readDraft turns the command line into a valid job.
func (s *session) readDraft(c *cli.Context) (draft, error) {
	d := draft{JobSpec: api.JobSpec{
		Name: c.String("name"), Command: c.Args().Slice(), CPUs: c.Int("cpus"), Retries: new(c.Int("retries")),
		Finish:   api.Finish(strings.ToLower(c.String("finish"))),
		OnLate:   api.OnLate(strings.ToLower(c.String("on-late"))),
		Progress: api.ProgressSource(c.String("progress")),
	}}
	for _, name := range c.StringSlice("output") {
		d.Outputs = append(d.Outputs, path.Clean(name))
	}
	d.JobSpec = d.WithDefaults()
	d.CPUs = c.Int("cpus") // 0 is a mistake, and not a wish for the default
	if err := errors.Join(
		parsed(c, "deadline", &d.Deadline, s.parseDeadline),
		parsed(c, "work", &d.Work, parseWork),
		parsed(c, "memory", &d.Memory, api.ParseBytes),
		d.setEnv(c.StringSlice("env")),
		d.addInputs(c.StringSlice("input")),
	); err != nil {
		return draft{}, err
	}
	return d, d.Validate()
}

func (s *session) parseDeadline(text string) (time.Time, error) {
	deadline, err := api.ParseDeadline(text, s.began)
	if err == nil && deadline.IsZero() { // which would read as none
		deadline = deadline.Add(time.Second)
	}
	return deadline, err
}

func parseWork(text string) (api.CPUTime, error) {
	d, err := api.ParseDuration(text)
	return api.Rate(1).For(d), err
}

func (d *draft) setEnv(entries []string) error {
	for _, entry := range entries {
		key, value, given := strings.Cut(entry, "=")
		if !given {
			if value, given = os.LookupEnv(key); !given {
				return fmt.Errorf("--env: %s is not set here; write %[1]s=VALUE", key)
			}
		}
		if d.Env == nil {
			d.Env = map[string]string{}
		}
		d.Env[key] = value
	}
	return nil
}
