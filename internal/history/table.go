package history

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// separators lists what may stand between a table's cells.
const separators = "|,;\t"

// record is a row of a table, and the line on which it starts.
type record struct {
	line  int
	cells []string
}

// records returns a table's next record at each call, and then io.EOF.
type records func() (record, error)

func newCSV(r io.Reader, separator rune) *csv.Reader {
	c := csv.NewReader(r)
	c.Comma, c.FieldsPerRecord = separator, -1
	// Trimming would swallow an empty field between tabs.
	c.TrimLeadingSpace = separator != '\t'
	return c
}

// csvRecords reads the rest of the text as a table whose cells may be quoted.
func (l *lines) csvRecords(separator rune) records {
	table := newCSV(l.rest, separator)
	return func() (record, error) {
		cells, err := table.Read()
		if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
			// Not a skip: an open quote swallows the rows after it.
			return record{}, atLine(l.number+syntax.StartLine, fmt.Errorf("%w: quote the whole field, and double the quotes in it", syntax.Err))
		}
		if err != nil {
			return record{}, err
		}
		line, _ := table.FieldPos(0)
		return record{l.number + line, cells}, nil
	}
}

// barRecords reads the rest of the text as lines split at every bar.
func (l *lines) barRecords() records {
	return func() (record, error) {
		if err := l.read(); err != nil {
			return record{}, err
		}
		return record{l.number, strings.Split(l.text, "|")}, nil
	}
}

// filled returns cells without the empty ones at its end.
func filled(cells []string) []string {
	for len(cells) > 0 && strings.TrimSpace(cells[len(cells)-1]) == "" {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// blank says whether cells hold no more than separators, or the fence of a Markdown code block.
func blank(cells ...string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.Trim(cell, " \r\n`"+separators) != "" })
}

// columns is the position of each name of a header, by its columnKey.
type columns map[string]int

var wordBreaks = strings.NewReplacer(" ", "", "_", "", "-", "")

// columnKey is the same for JobID, "Job ID" and job_id.
func columnKey(name string) string {
	return wordBreaks.Replace(strings.ToLower(strings.TrimSpace(name)))
}

func newColumns(names []string) columns {
	c := columns{}
	for i, name := range names {
		if key := columnKey(name); !c.has(key) {
			c[key] = i
		}
	}
	return c
}

func (c columns) has(key string) bool {
	_, ok := c[key]
	return ok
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
