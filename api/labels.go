package api

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// MaxLabels is the most that a host has, or a guest requires.
const MaxLabels = 64

// Labels are what an operator says of a host, or what a guest requires of one. They match in any letter case.
type Labels map[string]string

var labelText = regexp.MustCompile(`^\w[\w./:+-]{0,62}$`)

// Add adds one that is written as KEY=VALUE.
func (l *Labels) Add(text string) error {
	key, value, found := strings.Cut(text, "=")
	key, value = strings.ToLower(strings.TrimSpace(key)), strings.TrimSpace(value)
	if !found {
		return fmt.Errorf("%.70q has no value: write KEY=VALUE, such as disk=ssd", text)
	}
	if *l == nil {
		*l = Labels{}
	}
	(*l)[key] = value
	return l.Validate()
}

// Validate names the first that is not a label.
func (l Labels) Validate() error {
	if len(l) > MaxLabels {
		return fmt.Errorf("there are %d labels; the limit is %d", len(l), MaxLabels)
	}
	for _, key := range slices.Sorted(maps.Keys(l)) {
		if !labelText.MatchString(key) || !labelText.MatchString(l[key]) || key != strings.ToLower(key) {
			return fmt.Errorf("%.140q is not a label: its key and its value each have up to 63 letters, digits and . _ - / : +, and the key's letters are small", key+"="+l[key])
		}
	}
	return nil
}

// Include reports whether l has all that are required.
func (l Labels) Include(required Labels) bool {
	for key, value := range required {
		if !strings.EqualFold(l[key], value) {
			return false
		}
	}
	return true
}

// String gives them in order, as KEY=VALUE with commas between.
func (l Labels) String() string {
	var pairs []string
	for key, value := range l {
		pairs = append(pairs, key+"="+value)
	}
	slices.Sort(pairs)
	return strings.Join(pairs, ", ")
}
