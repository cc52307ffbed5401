package api

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// These put a job into words, the same in a terminal and on a page. Whoever shows them must escape them.

// Standing is a job's state, and what it means for the deadline.
func (j Job) Standing() string {
	switch {
	case j.Suspended:
		return "suspended"
	case j.State == Succeeded && j.Late():
		return "succeeded late"
	case j.AtRisk && !j.State.Final():
		return string(j.State) + ", at risk"
	}
	return string(j.State)
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// CommandLine shows where each argument begins and ends.
func CommandLine(command []string) string {
	words := make([]string, len(command))
	for i, word := range command {
		words[i] = word
		if !plainWord.MatchString(word) {
			words[i] = strconv.Quote(word)
		}
	}
	return strings.Join(words, " ")
}

// CommandLine is what a job runs, its image's part included.
func (j Job) CommandLine() string { return CommandLine(cmp.Or(j.Root, &Root{}).Config.Argv(j.Spec)) }

// FullTitle is a job's name, or else its stages or its command.
func (j Job) FullTitle() string {
	if j.Name != "" {
		return j.Name
	}
	var stages []string
	for _, st := range j.Spec.Stages {
		stages = append(stages, st.Name)
	}
	return cmp.Or(strings.Join(stages, ", "), j.CommandLine())
}

// Title is that in up to 40 characters.
func (j Job) Title() string {
	const longest = 40
	runes := []rune(j.FullTitle())
	if len(runes) > longest {
		return string(runes[:longest-1]) + "…"
	}
	return string(runes)
}

// Limitation says whether work or span limits the job, if that is known.
func (j Job) Limitation() string {
	switch j.LimitedBy {
	case LimitWork:
		return fmt.Sprintf("work: it keeps its vCPUs busy, and takes %s on an idle host", j.Span)
	case LimitSpan:
		return fmt.Sprintf("span: it takes %s on an idle host, and leaves its vCPUs idle for %s of that", j.Span, FormatDuration(j.Idle(j.Spec.CPUs)))
	}
	return ""
}

// Peaks gives the most memory and scratch space that the job has used, if that is known.
func (j Job) Peaks() string {
	if j.PeakMemory == 0 {
		return ""
	}
	return fmt.Sprintf("%s of memory, %s of scratch", j.PeakMemory, j.PeakDisk)
}

// Standing is a lease's state, in words that suit a lease better than a job's.
func (l Lease) Standing() string {
	switch {
	case l.State == Succeeded:
		return "ended"
	case l.State == Queued:
		return "booked"
	case !l.State.Final() && time.Now().After(l.End):
		return "shutting down"
	}
	return string(l.State)
}
