package history

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
)

const sacctCommand = "sacct -a -P -S now-90days -o JobIDRaw,User,Partition,Submit,Start,End,Elapsed,Timelimit,AllocCPUS,TotalCPU,JobName"

// sacctNeeds lists the columns needed, each with those that can stand in.
var sacctNeeds = [][]string{
	{"JobIDRaw", "JobID"}, {"User"}, {"Submit"}, {"End"},
	{"Elapsed", "ElapsedRaw", "Start"}, {"AllocCPUS", "NCPUS", "ReqCPUS"},
}

// sacctFreeText lists the columns that may hold a bar, the likeliest first.
var sacctFreeText = []string{"jobname", "submitline", "comment", "constraints", "workdir"}

type sacctHeader struct {
	columns
	line  string
	width int // with the empty column after the last bar of `sacct -p`
}

// parseSacctHeader returns errFormat if line does not look like one.
func parseSacctHeader(line string) (sacctHeader, error) {
	names := strings.Split(line, "|")
	h := sacctHeader{newColumns(names), line, len(names)}
	var missing []string
	for _, need := range sacctNeeds {
		if !slices.ContainsFunc(need, func(name string) bool { return h.has(strings.ToLower(name)) }) {
			missing = append(missing, need[0])
		}
	}
	switch {
	case len(missing) == 0:
		return h, nil
	case len(missing) == len(sacctNeeds) || len(names) == 1:
		return h, errFormat
	}
	return h, fmt.Errorf("the header lacks %s: export with `%s`", strings.Join(missing, ", "), sacctCommand)
}

func (l *Log) readSacct(in *lines, h sacctHeader, zone *time.Location) error {
	l.Format = "sacct"
	return l.readRuns(in, func(line string) (api.Run, error) { return h.parse(line, zone) })
}

// parse gives surplus bars to the first free-text column that makes the row readable.
func (h sacctHeader) parse(line string, zone *time.Location) (api.Run, error) {
	if line == h.line {
		return api.Run{}, errNoRow
	}
	row := strings.Split(line, "|")
	surplus := len(row) - h.width
	if surplus == 0 {
		return h.run(row, zone)
	}
	var first error
	for _, name := range sacctFreeText {
		if i, ok := h.columns[name]; ok && surplus > 0 {
			end := i + surplus + 1
			run, err := h.run(slices.Concat(row[:i], []string{strings.Join(row[i:end], "|")}, row[end:]), zone)
			if err == nil {
				return run, nil
			}
			if first == nil {
				first = err
			}
		}
	}
	if first == nil {
		first = fmt.Errorf("has %d columns, but the header has %d", len(row), h.width)
	}
	return api.Run{}, first
}

func (h sacctHeader) run(row []string, zone *time.Location) (api.Run, error) {
	id, user := h.get(row, "jobidraw", "jobid"), h.get(row, "user")
	switch {
	case id == "":
		return api.Run{}, errors.New("the job has no ID")
	case strings.Contains(id, "."):
		return api.Run{}, errors.New("a job step, not a job")
	case h.has("start") && unset(h.get(row, "start")):
		return api.Run{}, errors.New("the job never started")
	case unset(h.get(row, "end")):
		return api.Run{}, errors.New("the job has not ended")
	case user == "":
		return api.Run{}, errors.New("the user is unknown")
	}
	if cluster := h.get(row, "cluster"); cluster != "" {
		id = cluster + "/" + id
	}
	run := api.Run{
		ID: clip(id), Tenant: clip(user), CPUs: 1,
		Kind: clip(h.get(row, "jobname")), Queue: clip(h.get(row, "partition")),
	}
	if err := h.times(&run, row, zone); err != nil {
		return api.Run{}, err
	}
	if err := h.usage(&run, row); err != nil {
		return api.Run{}, err
	}
	return run, nil
}

func (h sacctHeader) times(run *api.Run, row []string, zone *time.Location) (err error) {
	if run.SubmittedAt, err = parseTime(h.get(row, "submit"), zone); err != nil {
		return fmt.Errorf("column Submit: %w", err)
	}
	if run.EndedAt, err = parseTime(h.get(row, "end"), zone); err != nil {
		return fmt.Errorf("column End: %w", err)
	}
	if elapsed := h.get(row, "elapsedraw", "elapsed"); elapsed != "" {
		if run.Wall, err = parseSpan(elapsed, 1); err != nil {
			return fmt.Errorf("column Elapsed: %w", err)
		}
	} else {
		start, err := parseTime(h.get(row, "start"), zone)
		if err != nil {
			return fmt.Errorf("column Start: %w", err)
		}
		run.Wall = run.EndedAt.Sub(start).Seconds()
	}
	switch {
	case run.EndedAt.Before(run.SubmittedAt):
		return errors.New("the job ended before it was submitted")
	case run.Wall <= 0:
		// Older Slurm gives a job cancelled in the queue a Start equal to its End.
		return errors.New("the job never started, or ran for no time")
	}
	return nil
}

func (h sacctHeader) usage(run *api.Run, row []string) (err error) {
	for _, name := range [...]string{"alloccpus", "ncpus", "reqcpus"} {
		if s := h.get(row, name); s != "" && s != "0" {
			n, err := strconv.ParseUint(s, 10, 31)
			if err != nil {
				return fmt.Errorf("%.40q is not a count of CPUs: run sacct with --noconvert", s)
			}
			run.CPUs = max(int(n), 1)
			break
		}
	}
	if s := h.get(row, "timelimit", "timelimitraw"); !unset(s) {
		if run.Requested, err = parseSpan(s, 60); err != nil {
			return fmt.Errorf("column Timelimit: %w", err)
		}
	}
	// Not the CPUTime column: that is wall time by CPUs, however idle they were.
	if s := h.get(row, "totalcpu"); !unset(s) {
		used, err := parseSpan(s, 1)
		if err != nil {
			return fmt.Errorf("column TotalCPU: %w", err)
		}
		run.CPUTime = api.CPUTime(used)
	}
	return nil
}

// unset says whether s is one of Slurm's words for no value.
func unset(s string) bool {
	switch strings.ToLower(s) {
	case "", "unknown", "none", "unlimited", "infinite", "partition_limit", "invalid":
		return true
	}
	return false
}
