package guest

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// progressPipe is $PACER_PROGRESS. Being a pipe, it takes both a shell's > and
// >>, and never grows.
const progressPipe = "/dev/pacer-progress"

// startProgress starts following the task's progress. It returns a maker of
// writers, one for each of the program's streams.
func startProgress(task protocol.Task, heartbeat *heartbeat, logs *logs) (watch func() io.Writer, err error) {
	if err := makeFifo(progressPipe); err != nil {
		return nil, fmt.Errorf("making $PACER_PROGRESS: %w", err)
	}
	pipe, err := os.OpenFile(progressPipe, os.O_RDWR, 0) // also a writer, so it never reads EOF
	if err != nil {
		return nil, err
	}
	reports := reportReader(heartbeat.setProgress, logWriter{logs, protocol.Stderr}, logs.secrets)
	watch = func() io.Writer { return io.Discard }

	switch {
	case task.ProgressInput != "":
		input, err := os.Stat(task.ProgressInput)
		if err != nil {
			return nil, err
		}
		reports = io.Discard
		go followInput(newOffsetFinder(input), heartbeat)
	case task.ProgressRegex != "":
		pattern, err := regexp.Compile(task.ProgressRegex)
		if err != nil {
			return nil, err
		}
		reports = io.Discard
		watch = func() io.Writer { return patternReader(pattern, heartbeat.setProgress) }
	}
	go func() { _, _ = io.Copy(reports, pipe) }()
	return watch, nil
}

// reportReader reads lines of DONE/TOTAL, and complains once about any other.
func reportReader(report func(float64), complaints io.Writer, secrets [][]byte) io.Writer {
	var once sync.Once
	return &lineWriter{handle: func(line []byte) {
		done, total, _ := strings.Cut(string(line), "/")
		if f, ok := fraction(done, total); ok {
			report(f)
			return
		}
		once.Do(func() {
			line, _ := mask(line, secrets, true)
			_, _ = fmt.Fprintf(complaints, "pacer: ignoring %.40q in $PACER_PROGRESS: write lines of DONE/TOTAL, such as 3/10\n", line)
		})
	}}
}

// patternReader finds a percentage, or done and total, in a program's output.
func patternReader(pattern *regexp.Regexp, report func(float64)) io.Writer {
	return &lineWriter{handle: func(line []byte) {
		matches := pattern.FindAllStringSubmatch(string(line), -1)
		if matches == nil {
			return
		}
		groups := matches[len(matches)-1]
		groups = append(groups, "100") // the total, if the pattern has none
		if f, ok := fraction(groups[1], groups[2]); ok {
			report(f)
		}
	}}
}

func fraction(done, total string) (float64, bool) {
	d, doneErr := strconv.ParseFloat(strings.TrimSpace(done), 64)
	t, totalErr := strconv.ParseFloat(strings.TrimSpace(total), 64)
	return min(1, d/t), doneErr == nil && totalErr == nil && d >= 0 && t > 0 && !math.IsInf(d+t, 0)
}

// lineWriter calls handle with each line that is not empty. A carriage return
// ends a line too, since that is how progress bars are drawn.
type lineWriter struct {
	handle func(line []byte)
	line   []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	const longest = 4096 // the rest of a longer line is not looked at
	for rest := data; ; {
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			w.line = append(w.line, rest[:min(len(rest), longest-len(w.line))]...)
			return len(data), nil
		}
		w.line = append(w.line, rest[:min(end, longest-len(w.line))]...)
		if len(w.line) > 0 {
			w.handle(w.line)
		}
		w.line, rest = w.line[:0], rest[end+1:]
	}
}
