package api

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// ProgressSource says how to follow a program that knows nothing of Pacer:
// "input:NAME" for its read offset in an input, or "regex:EXPR" for a pattern
// in its output. Empty leaves it to the program to write to $PACER_PROGRESS.
type ProgressSource string

// Input returns the name of the input to follow, or "".
func (p ProgressSource) Input() string { return p.after("input:") }

// Regex returns the pattern to look for, or "".
func (p ProgressSource) Regex() string { return p.after("regex:") }

func (p ProgressSource) after(prefix string) string {
	if rest, found := strings.CutPrefix(string(p), prefix); found {
		return rest
	}
	return ""
}

func (s JobSpec) validateProgress() error {
	switch p := s.Progress; {
	case p == "":
	case len(p) > MaxPathBytes:
		return fmt.Errorf("the progress source is %d bytes long; the limit is %d", len(p), MaxPathBytes)
	case !utf8.ValidString(string(p)):
		return fmt.Errorf("the progress source %q is not UTF-8", p)
	case p.Input() != "":
		return s.validateProgressInput(p.Input())
	case p.Regex() != "":
		re, err := regexp.Compile(p.Regex())
		if err != nil {
			return fmt.Errorf("reading the progress pattern: %w", err)
		}
		if n := re.NumSubexp(); n != 1 && n != 2 {
			return fmt.Errorf("the progress pattern has %d groups; it needs one (a percentage) or two (done and total)", n)
		}
	default:
		return fmt.Errorf("progress is %q; it must be input:NAME or regex:EXPR", p)
	}
	return nil
}

func (s JobSpec) validateProgressInput(name string) error {
	const listed = 10
	names := namesOf(s.Inputs)
	switch {
	case name == s.Stdin:
		return fmt.Errorf("progress cannot follow input %q, which is stdin and not in the working directory", name)
	case slices.Contains(names, name):
		return nil
	case slices.ContainsFunc(names, func(other string) bool { return strings.HasPrefix(other, path.Clean(name)+"/") }):
		return fmt.Errorf("progress follows input %q, which is a directory; name a file in it", name)
	case len(names) > listed:
		return fmt.Errorf("progress follows input %q, but the inputs are %q and %d more", name, names[:listed], len(names)-listed)
	}
	return fmt.Errorf("progress follows input %q, but the inputs are %q", name, names)
}
