package history

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// Columns of the Standard Workload Format, counted from 1 as it does.
const (
	swfJob, swfSubmit, swfWait, swfRun   = 1, 2, 3, 4
	swfCPUs, swfCPUTime, swfAskedCPUs    = 5, 6, 8
	swfAsked, swfUser, swfKind, swfQueue = 9, 12, 14, 15
	swfColumns                           = 18
)

type swfHeader struct {
	start        int64
	procs, nodes int
	err          error
}

// comment says whether line is one, and notes what it says of the machine.
func (h *swfHeader) comment(line string) bool {
	text, ok := strings.CutPrefix(strings.TrimSpace(line), ";")
	key, value, _ := strings.Cut(text, ":")
	words := strings.Fields(value)
	if !ok || len(words) == 0 {
		return ok
	}
	n, err := swfNumber(words[0])
	n = max(n, 0)
	switch strings.ToLower(strings.TrimSpace(key)) {
	case "unixstarttime":
		h.start = int64(n)
		if err != nil {
			h.err = fmt.Errorf("UnixStartTime %w: give seconds since 1970, or remove the line", err)
		}
	case "maxprocs":
		h.procs = int(n)
	case "maxnodes":
		h.nodes = int(n)
	}
	return true
}

func isSWFRow(line string) bool {
	fields := strings.Fields(line)
	if len(fields) < swfColumns {
		return false
	}
	for _, f := range fields[:swfRun] {
		if _, err := swfNumber(f); err != nil {
			return false
		}
	}
	return true
}

var spreadsheetMarks = strings.NewReplacer(",", " ", ";", " ", `"`, " ")

// isSpreadsheetSWFRow says whether line would be a row, but for commas, semicolons or quotes.
func isSpreadsheetSWFRow(line string) bool { return isSWFRow(spreadsheetMarks.Replace(line)) }

func (l *Log) readSWF(in *lines, h swfHeader) error {
	if h.err != nil {
		return h.err
	}
	l.Format, l.CPUs = "swf", h.procs
	if l.CPUs == 0 {
		l.CPUs = h.nodes
	}
	for more := true; more; more = in.next() {
		if h.comment(in.text) {
			continue
		}
		run, fault := h.run(in.text)
		if err := l.addRun(in.number, run, fault); err != nil {
			return err
		}
	}
	return nil
}

// run ignores the status: a job that failed took its time all the same.
func (h *swfHeader) run(line string) (api.Run, error) {
	line, _, _ = strings.Cut(line, ";")
	fields := strings.Fields(line)
	if len(fields) < swfColumns {
		return api.Run{}, fmt.Errorf("has %d of the %d columns", len(fields), swfColumns)
	}
	if len(fields) > swfColumns && strings.ContainsAny(line, "\u00a0\u202f") {
		return api.Run{}, errors.New("a no-break space splits a number: save the log with no thousands separators")
	}
	var col [swfColumns + 1]float64
	for _, i := range [...]int{swfJob, swfSubmit, swfWait, swfRun, swfCPUs, swfCPUTime, swfAskedCPUs, swfAsked, swfUser, swfKind, swfQueue} {
		var err error
		col[i], err = swfNumber(fields[i-1])
		if err != nil {
			return api.Run{}, fmt.Errorf("column %d: %w", i, err)
		}
	}
	switch {
	case col[swfRun] <= 0:
		return api.Run{}, errors.New("the run time is zero or unknown")
	case col[swfUser] < 0:
		return api.Run{}, errors.New("the user is unknown")
	case col[swfSubmit] < 0:
		return api.Run{}, errors.New("the submit time is unknown")
	}
	cpus := col[swfCPUs]
	if cpus <= 0 {
		cpus = col[swfAskedCPUs]
	}
	cpus = max(math.Ceil(cpus), 1)
	return api.Run{
		ID: swfName(col[swfJob]), Tenant: swfName(col[swfUser]),
		Kind: swfName(col[swfKind]), Queue: swfName(col[swfQueue]),
		CPUs:        int(cpus),
		SubmittedAt: h.at(col[swfSubmit]),
		EndedAt:     h.at(col[swfSubmit] + max(col[swfWait], 0) + col[swfRun]),
		Wall:        col[swfRun],
		Requested:   max(col[swfAsked], 0),
		CPUTime:     api.CPUTime(max(col[swfCPUTime], 0) * cpus),
	}, nil
}

func (h *swfHeader) at(seconds float64) time.Time {
	return time.UnixMilli(h.start*1000 + int64(math.Round(seconds*1000))).UTC()
}

func swfNumber(s string) (float64, error) {
	n, err := strconv.ParseFloat(s, 64)
	if err != nil || math.IsNaN(n) || math.Abs(n) > maxNumber {
		return 0, fmt.Errorf("%.40q is not a number up to %g", s, maxNumber)
	}
	return n, nil
}

// swfName is empty for an unknown.
func swfName(n float64) string {
	if n < 0 {
		return ""
	}
	return strconv.FormatInt(int64(n), 10)
}
