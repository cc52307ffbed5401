package history

import (
	"strings"
	"unicode/utf8"
)

const (
	maxText = 255 // bytes, as the API takes
	// maxNumber is 300 years in seconds, which keeps sums of times in range.
	maxNumber = 1e10
)

// clip makes s fit the API. It copies, so that a field does not keep its line alive.
func clip(s string) string {
	s = strings.ToValidUTF8(s, "\uFFFD")
	if len(s) > maxText {
		end := maxText
		for !utf8.RuneStart(s[end]) {
			end--
		}
		s = s[:end]
	}
	return strings.Clone(s)
}

// columns is the position of each name of a header, in lower case.
type columns map[string]int

func newColumns(names []string) columns {
	c := columns{}
	for i, name := range names {
		if name = strings.ToLower(strings.TrimSpace(name)); !c.has(name) {
			c[name] = i
		}
	}
	return c
}

func (c columns) has(names ...string) bool {
	for _, name := range names {
		if _, ok := c[name]; ok {
			return true
		}
	}
	return false
}

// get returns the first of the named fields that is not empty.
func (c columns) get(row []string, names ...string) string {
	for _, name := range names {
		if i, ok := c[name]; ok && i < len(row) {
			if s := strings.TrimSpace(row[i]); s != "" {
				return s
			}
		}
	}
	return ""
}
