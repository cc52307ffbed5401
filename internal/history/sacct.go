package history

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/pacer-vm/pacer/api"
)

const sacctCommand = "sacct -a -P -S now-90days -o JobIDRaw,User,Partition,Submit,Start,End,Elapsed,Timelimit,AllocCPUS,TotalCPU,JobName"

// sacctNeeds lists the columns needed, each with those that can stand in.
var sacctNeeds = [][]string{
	{"JobIDRaw", "JobID"}, {"User"}, {"Submit"}, {"End"},
	{"Elapsed", "ElapsedRaw", "Start"}, {"AllocCPUS", "NCPUS", "ReqCPUS"},
}

// sacctReads lists the columns that a run is made from.
var sacctReads = []string{
	"jobidraw", "jobid", "cluster", "user", "jobname", "partition", "submit", "start", "end",
	"elapsedraw", "elapsed", "alloccpus", "ncpus", "reqcpus", "timelimit", "timelimitraw", "totalcpu",
}

// maxColumns is several times as many as sacct has.
const maxColumns = 1000

type sacctHeader struct {
	columns
	names     []string // as they are written
	shapes    []shape  // of each column
	separator rune
	csv       bool // saved by a spreadsheet or the like, so cells may be quoted and rows padded
}

// parseSacctHeader returns errFormat if line does not look like one.
func parseSacctHeader(line string) (sacctHeader, error) {
	for _, separator := range separators {
		names, err := newCSV(strings.NewReader(line), separator).Read()
		if err != nil || len(names) == 1 {
			continue
		}
		h := sacctHeader{columns: newColumns(names), names: names, separator: separator}
		missing := h.missing()
		switch {
		case len(sacctNeeds)-len(missing) < 2: // other tables have a User or an End too
			continue
		case separator == '|' && strings.TrimRight(line, ",;") != line:
			return h, errors.New("a spreadsheet has saved the log without splitting it at the bars: open it with | as the separator, or give the original")
		case len(missing) > 0:
			return h, fmt.Errorf("the header lacks %s: export with `%s`", strings.Join(missing, ", "), sacctCommand)
		case len(names) > maxColumns:
			return h, fmt.Errorf("the header has more than %d columns: export with `%s`", maxColumns, sacctCommand)
		}
		h.csv = separator != '|' || strings.Contains(line, `"`)
		for _, name := range filled(names) {
			h.shapes = append(h.shapes, shapeOf(columnKey(name)))
		}
		for !h.csv && len(h.shapes) < len(names) {
			h.shapes = append(h.shapes, emptyShape)
		}
		return h, nil
	}
	return sacctHeader{}, errFormat
}

// missing names the needed columns that the header lacks.
func (h sacctHeader) missing() (names []string) {
	for _, need := range sacctNeeds {
		if !slices.ContainsFunc(need, func(name string) bool { return h.has(columnKey(name)) }) {
			names = append(names, need[0])
		}
	}
	return names
}

// lastNeeded is the position of the last column that sacct fills in every row.
func (h sacctHeader) lastNeeded() int { return max(h.columns["submit"], h.columns["end"]) }

func (l *Log) readSacct(in *lines, h sacctHeader, zone *time.Location) error {
	l.Format = "sacct"
	rows := sacctRows{sacctHeader: h, read: in.barRecords()}
	if h.csv {
		rows.read = in.csvRecords(h.separator)
	}
	var job string // the ID of the latest row that was no step, as it is written
	for {
		row, err := rows.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if row.last > row.first {
			l.Joined = append(l.Joined, Join{row.first, row.last})
		}
		var run api.Run
		switch {
		case row.fault != nil:
		case h.isStep(row.fields, job):
			row.fault = errors.New("a job step, not a job")
		default:
			job = h.get(row.fields, "jobidraw", "jobid")
			run, row.fault = h.run(row.fields, zone)
		}
		if err := l.addRun(row.first, run, row.fault); err != nil {
			return err
		}
	}
}

// isStep cannot go by the ID alone: a spreadsheet may write job 7 as 7.0, and its
// step 7.0 as 7. But a step follows its job, and sacct gives it no user.
func (h sacctHeader) isStep(row []string, job string) bool {
	id := h.get(row, "jobidraw", "jobid")
	owner, step, dotted := strings.Cut(id, ".")
	if h.get(row, "user") == "" {
		return dotted || id != "" && id == job
	}
	return dotted && !exponent.MatchString(id) && (owner == job || strings.IndexFunc(step, unicode.IsLetter) == 0)
}

// jobID matches a job, a task of an array such as 7_1, and a part of a heterogeneous job such as 7+1.
var jobID = regexp.MustCompile(`^\d+(?:[_+][^.]+)?$`)

func (h sacctHeader) id(row []string) (string, error) {
	id, err := plainNumber(h.get(row, "jobidraw", "jobid"))
	switch {
	case err != nil:
		return "", fmt.Errorf("the job ID %w", err)
	case id == "":
		return "", errors.New("the job has no ID")
	case !jobID.MatchString(id):
		return "", fmt.Errorf("%.40q is not a job ID", id)
	}
	if cluster := h.get(row, "cluster"); cluster != "" {
		id = cluster + "/" + id
	}
	return id, nil
}

// name drops the quotes that a CSV writer, with bars for separators, puts round a name that needs them.
func (h sacctHeader) name(row []string) string {
	name := h.get(row, "jobname")
	if h.csv || len(name) < 2 || name[0] != '"' || !strings.ContainsAny(name[1:len(name)-1], "|\n\"") {
		return name
	}
	table, err := newCSV(strings.NewReader(name), '|').ReadAll()
	if err != nil || len(table) != 1 || len(table[0]) != 1 {
		return name
	}
	return table[0][0]
}

func (h sacctHeader) run(row []string, zone *time.Location) (api.Run, error) {
	id, err := h.id(row)
	user := h.get(row, "user")
	switch {
	case err != nil:
		return api.Run{}, err
	case h.has("start") && unset(h.get(row, "start")):
		return api.Run{}, errors.New("the job never started")
	case unset(h.get(row, "end")):
		return api.Run{}, errors.New("the job has not ended")
	case user == "":
		return api.Run{}, errors.New("the user is unknown")
	}
	run := api.Run{
		ID: clip(id), Tenant: clip(user), CPUs: 1,
		Kind: clip(h.name(row)), Queue: clip(h.get(row, "partition")),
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
	run.SubmittedAt, err = parseTime(h.get(row, "submit"), zone)
	if err != nil {
		return fmt.Errorf("column Submit: %w", err)
	}
	run.EndedAt, err = parseTime(h.get(row, "end"), zone)
	if err != nil {
		return fmt.Errorf("column End: %w", err)
	}
	if elapsed := h.get(row, "elapsedraw", "elapsed"); elapsed != "" {
		run.Wall, err = parseSpan(elapsed, 1)
		if err != nil {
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
		s, err := plainNumber(h.get(row, name))
		if err != nil {
			return fmt.Errorf("the count of CPUs %w", err)
		}
		if s != "" && s != "0" {
			n, err := strconv.ParseUint(s, 10, 31)
			if err != nil {
				return fmt.Errorf("%.40q is not a count of CPUs: run sacct with --noconvert", s)
			}
			run.CPUs = max(int(n), 1)
			break
		}
	}
	if s := h.get(row, "timelimit", "timelimitraw"); !unset(s) {
		run.Requested, err = parseSpan(s, 60)
		if err != nil {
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
