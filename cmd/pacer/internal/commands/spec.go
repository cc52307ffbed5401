package commands

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/pacer-vm/pacer/api"
)

// setting is one thing to say about a job, by a flag or by a key of its file.
type setting struct {
	name, usage string
	fallback    string // what help gives as the default
	shape       shape
	apply       func(d *draft, text string) error
}

// shape is how many values a setting takes, and how a file writes them.
type shape int

const (
	oneValue shape = iota
	nameList       // a list, under the flag's name or its plural
	pathList       // likewise, and relative to the file
	pairList       // a mapping, or a list of K=V
)

// jobSettings are those of a job whose relative deadline counts from now.
func jobSettings(now time.Time) []setting {
	return []setting{
		{name: "deadline", usage: "finish by `TIME`: 90s, 06:00 or RFC 3339; without one the job is best-effort",
			apply: func(d *draft, text string) (err error) { d.Deadline, err = parseDeadline(text, now); return err }},
		{name: "work", usage: "the most CPU time the program needs, as a `DURATION`: 20s, 3h", fallback: "predicted from your earlier jobs",
			apply: func(d *draft, text string) (err error) { d.Work, err = parseWork(text); return err }},
		{name: "finish", usage: "end `by|at` the deadline: as early as can be, or as late as is safe", fallback: "by",
			apply: func(d *draft, text string) error { d.Finish = api.Finish(strings.ToLower(text)); return nil }},
		{name: "on-late", usage: "`continue|kill` a job that misses its deadline", fallback: "continue",
			apply: func(d *draft, text string) error { d.OnLate = api.OnLate(strings.ToLower(text)); return nil }},
		{name: "on-fail", usage: "`stop|retry` when a program fails: end the job, or first use the task's retries", fallback: "stop",
			apply: func(d *draft, text string) error { d.OnFail = api.OnFail(strings.ToLower(text)); return nil }},
		{name: "tasks", usage: "run `N` copies, each in its own guest and with this much work", fallback: "1", apply: (*draft).setTasks},
		{name: "image", usage: "run in the imported image `NAME`", fallback: "busybox alone",
			apply: func(d *draft, text string) error { d.Image = text; return nil }},
		{name: "entrypoint", usage: "run `PROGRAM` in place of the image's entrypoint and command; \"\" means none",
			apply: func(d *draft, text string) error { d.Entrypoint = &text; return nil }},
		{name: "cpus", usage: "give the guest `N` vCPUs", fallback: strconv.Itoa(api.DefaultCPUs),
			apply: func(d *draft, text string) (err error) { d.CPUs, err = parseWhole(text); return err }},
		{name: "memory", usage: "give the guest this `SIZE` of memory", fallback: api.DefaultMemory.String(),
			apply: func(d *draft, text string) (err error) { d.Memory, err = api.ParseBytes(text); return err }},
		{name: "scratch", usage: "let the program write up to `SIZE`", fallback: api.DefaultScratch.String(), apply: (*draft).setScratch},
		{name: "network", usage: "connect the guest to the libvirt network `NAME`, if the operator allows it", fallback: "no network",
			apply: func(d *draft, text string) error { d.Network = text; return nil }},
		{name: "env", usage: "set `K=V` in the program's environment; K alone passes on yours", shape: pairList, apply: (*draft).setEnv},
		{name: "input", usage: "put the file or directory at `PATH` in the job's working directory", shape: pathList,
			apply: (*draft).addInputs},
		{name: "output", usage: "bring the file or directory `NAME` back from there", shape: nameList,
			apply: (*draft).addOutput},
		{name: "progress", usage: "follow `SOURCE`: input:NAME or regex:EXPR", fallback: "lines of DONE/TOTAL in $PACER_PROGRESS",
			apply: func(d *draft, text string) error { d.Progress = api.ProgressSource(text); return nil }},
		{name: "retries", usage: "start a task again up to `N` times if its guest is lost, or with --on-fail retry if it fails", fallback: strconv.Itoa(api.DefaultRetries),
			apply: func(d *draft, text string) error { n, err := parseWhole(text); d.Retries = &n; return err }},
		{name: "name", usage: "show the job as `NAME`",
			apply: func(d *draft, text string) error { d.Name = text; return nil }},
	}
}

// specFlags are the flags that run and plan share.
func specFlags() []cli.Flag {
	flags := []cli.Flag{&cli.StringFlag{
		Name: "file", Aliases: []string{"f"}, Usage: "read the job from a YAML or JSON `FILE`, or - for stdin; flags override it",
	}, switchFlag("stdin", "read stdin to its end and give it to the program; a file redirected with < is given anyway")}
	for _, s := range jobSettings(time.Time{}) {
		if s.shape == oneValue {
			flags = append(flags, &cli.StringFlag{Name: s.name, Usage: s.usage, DefaultText: s.fallback})
		} else {
			flags = append(flags, &cli.StringSliceFlag{Name: s.name, Usage: s.usage, KeepSpace: true})
		}
	}
	return flags
}

// flagged returns what the command line gives for s.
func (s setting) flagged(c *cli.Context) []string {
	switch {
	case !c.IsSet(s.name):
		return nil
	case s.shape == oneValue:
		return []string{c.String(s.name)}
	}
	return c.StringSlice(s.name)
}

// set applies one value, which the user wrote under label. It first tries it on
// a job that is otherwise sound, so that a fault is known to be this value's.
func (s setting) set(d *draft, label, text string) error {
	trial := draft{JobSpec: api.JobSpec{Command: []string{"true"}, Deadline: time.Unix(0, 0)}.WithDefaults()}
	if err := s.apply(&trial, text); err != nil {
		if s.shape == pathList { // the error names the input
			return err
		}
		return fmt.Errorf("%s: %w", label, err)
	}
	if trial.Progress.Input() != "" { // which depends on the inputs
		trial.Progress = ""
	}
	if err := trial.Validate(); err != nil {
		return err
	}
	return s.apply(d, text)
}

// draft is a job whose inputs are still on the tenant's disk.
type draft struct {
	api.JobSpec
	sources []string // the path of each input
	skipped []string // what is below the inputs and cannot be sent, and why
	stdin   *os.File // the content of the input that Stdin names
	parts   []draft  // its stages, which share their inputs with the spec's
}

// readDraft turns the command line, and the file that it names, into a valid job.
func (s *session) readDraft(c *cli.Context) (draft, error) {
	d := draft{JobSpec: api.JobSpec{}.WithDefaults()}
	all := jobSettings(s.began)
	var faults []error
	if c.IsSet("file") {
		faults = append(faults, d.readJobFile(c, all))
	}
	for _, setting := range all {
		for _, text := range setting.flagged(c) {
			faults = append(faults, setting.set(&d, "--"+setting.name, text))
		}
	}
	if c.Args().Present() {
		d.Command = c.Args().Slice()
	} else if !c.IsSet("file") && !c.IsSet("image") && !c.IsSet("entrypoint") {
		faults = append(faults, usageError(c, errors.New("there is no command to run: give one after --")))
	}
	if d.BestEffort() && slices.ContainsFunc(d.Command, func(word string) bool { return keyOf(word) == "--deadline" }) {
		s.say("the job is best-effort: --deadline goes before the command, and after it is the program's own")
	}
	if err := errors.Join(faults...); err != nil {
		return draft{}, err
	}
	for _, part := range append([]draft{d}, d.parts...) {
		for _, message := range part.skipped {
			s.say("%s", message)
		}
	}
	err := d.Validate()
	if err != nil && c.IsSet("file") {
		err = fmt.Errorf("%s: %w", jobFileName(c), err)
	}
	return d, err
}

func (s *session) parseDeadline(text string) (time.Time, error) { return parseDeadline(text, s.began) }

func parseDeadline(text string, now time.Time) (time.Time, error) {
	deadline, err := api.ParseDeadline(text, now)
	if err == nil && deadline.IsZero() { // which would read as none
		deadline = deadline.Add(time.Second)
	}
	return deadline, err
}

func parseWork(text string) (api.CPUTime, error) {
	d, err := api.ParseDuration(text)
	return api.Rate(1).For(d), err
}

// parseWhole also takes 2.0, which is how some programs write 2 in JSON.
func parseWhole(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(text), ".0"))
	if errors.Is(err, strconv.ErrRange) {
		return 0, fmt.Errorf("%s is out of range", text)
	}
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number, such as 2", text)
	}
	return n, nil
}

func (d *draft) addOutput(name string) error {
	if name == "" {
		return errors.New("the name is empty")
	}
	d.Outputs = append(d.Outputs, path.Clean(name))
	return nil
}

func (d *draft) setTasks(text string) (err error) {
	if d.Tasks, err = parseWhole(text); err == nil && d.Tasks == 0 { // which would read as the default
		return errors.New("it must be at least 1")
	}
	return err
}

func (d *draft) setScratch(text string) (err error) {
	if d.Scratch, err = api.ParseBytes(text); err == nil && d.Scratch == 0 { // which would read as the default
		return fmt.Errorf("it must be at least %s", api.MinScratch)
	}
	return err
}

func (d *draft) setEnv(entry string) error {
	key, value, given := strings.Cut(entry, "=")
	if !given {
		if value, given = os.LookupEnv(key); !given {
			return fmt.Errorf("%s is not set here; write %[1]s=VALUE", key)
		}
	}
	if d.Env == nil {
		d.Env = map[string]string{}
	}
	d.Env[key] = value
	return nil
}
