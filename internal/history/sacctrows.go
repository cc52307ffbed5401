package history

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// sacct quotes nothing, so a bar in a job's name adds a cell to its row, and a
// line break cuts the row in two. This file puts such rows together again, by
// finding where the cells must lie for each column to hold its kind of value.

// Limits of one row.
const (
	maxSurplus = 100 // cells beyond the header's
	maxBreaks  = 100 // line breaks
)

// shape is the kind of value that a column holds.
type shape int

const (
	wordShape shape = iota // anything but a bar or a line break
	textShape              // anything
	idShape
	countShape
	spanShape
	timeShape
	emptyShape // after the last bar of `sacct -p`
)

func shapeOf(key string) shape {
	switch key {
	case "jobname", "submitline", "comment", "admincomment", "systemcomment", "extra", "constraints",
		"licenses", "wckey", "container", "workdir", "stdin", "stdout", "stderr":
		return textShape
	case "jobid", "jobidraw":
		return idShape
	case "alloccpus", "ncpus", "reqcpus", "nnodes", "uid", "gid", "exitcode":
		return countShape
	case "elapsed", "elapsedraw", "timelimit", "timelimitraw", "totalcpu", "cputime":
		return spanShape
	case "submit", "eligible", "start", "end":
		return timeShape
	}
	return wordShape
}

// admits is a rough check, to tell one column from another. It passes some cells that do not parse.
func (s shape) admits(cell string) bool {
	if s != textShape && strings.Contains(cell, "\n") {
		return false
	}
	cell = strings.TrimSpace(cell)
	numeric := cell != "" && '0' <= cell[0] && cell[0] <= '9'
	switch s {
	case idShape:
		return numeric
	case countShape:
		return cell == "" || numeric && !strings.Contains(cell, "-")
	case spanShape:
		return numeric && !strings.Contains(cell, "T") || unset(cell)
	case timeShape:
		return len(cell) >= len("1/2/2006") && strings.ContainsAny(cell, "0123456789") || cell != "" && unset(cell)
	case emptyShape:
		return cell == ""
	default:
		return true
	}
}

var (
	errMisaligned  = errors.New("the cells do not fit the columns")
	errTwoReadings = errors.New("a field holds a separator or a line break, which sacct does not quote, " +
		"and the row can be read in more than one way: export with `" + sacctCommand + "`")
)

// splitAt returns what stood between the surplus cells of a record. A spreadsheet that splits a log
// at its bars pads the header to the longest row, so a longer record was split at the file's own separator.
func (h sacctHeader) splitAt(cells []string) string {
	if len(cells) > len(h.names) {
		return string(h.separator)
	}
	return "|"
}

// align returns one field for each column. It joins the cells of one field with glue.
func (h sacctHeader) align(cells []string, glue string) ([]string, error) {
	width := len(h.shapes)
	for n := max(len(h.unpadded(cells)), width); n <= min(len(cells), width+maxSurplus); n++ {
		if n == width {
			if slices.EqualFunc(h.shapes, cells[:n], shape.admits) {
				return cells[:n], nil
			}
			continue
		}
		// Every reading lies between these two.
		early, ok := h.spread(cells[:n], glue, true)
		if !ok {
			continue
		}
		late, _ := h.spread(cells[:n], glue, false)
		if slices.ContainsFunc(sacctReads, func(key string) bool { return h.get(early, key) != h.get(late, key) }) {
			return nil, errTwoReadings
		}
		return early, nil
	}
	return nil, errMisaligned
}

// spread gives the surplus cells to the earliest columns of text that can take them, or to the latest.
func (h sacctHeader) spread(cells []string, glue string, earliest bool) (row []string, ok bool) {
	row = make([]string, len(h.shapes))
	tried := map[[2]int]bool{}
	var fill func(column, surplus int) bool
	fill = func(column, surplus int) bool {
		if column == len(row) {
			return surplus == 0
		}
		if tried[[2]int{column, surplus}] {
			return false
		}
		tried[[2]int{column, surplus}] = true
		rest := cells[len(cells)-(len(row)-column)-surplus:]
		if h.shapes[column] != textShape {
			row[column] = rest[0]
			return h.shapes[column].admits(rest[0]) && fill(column+1, surplus)
		}
		for taken := range surplus + 1 {
			if earliest {
				taken = surplus - taken
			}
			if fill(column+1, surplus-taken) {
				row[column] = strings.Join(rest[:taken+1], glue)
				return true
			}
		}
		return false
	}
	return row, fill(0, len(cells)-len(row))
}

// sacctRow is a field for each column, or why the lines have none.
type sacctRow struct {
	first, last int // lines
	fields      []string
	fault       error
}

// sacctRows makes rows of the records under a header.
type sacctRows struct {
	sacctHeader
	read  records
	ahead []record
	err   error // what ended the records
}

// peek returns the cells of the record that is i ahead, or nil after the last.
func (r *sacctRows) peek(i int) []string {
	for len(r.ahead) <= i {
		if r.err != nil {
			return nil
		}
		var next record
		next, r.err = r.read()
		if r.err == nil {
			r.ahead = append(r.ahead, next)
		}
	}
	return r.ahead[i].cells
}

// next returns io.EOF after the last row.
func (r *sacctRows) next() (sacctRow, error) {
	for r.peek(0) != nil && (blank(r.peek(0)...) || r.isHeader(r.peek(0))) {
		r.ahead = r.ahead[1:]
	}
	if r.peek(0) == nil {
		return sacctRow{}, r.err
	}
	fields, used, fault := r.assemble()
	if errors.Is(fault, errMisaligned) {
		fields, fault = r.unaligned(r.peek(0))
	} else if fault == nil && r.shapes[len(fields)-1] == textShape {
		used = r.extend(&fields[len(fields)-1], used)
	}
	if r.err != nil && !errors.Is(r.err, io.EOF) {
		return sacctRow{}, r.err
	}
	row := sacctRow{r.ahead[0].line, r.ahead[used-1].line, fields, fault}
	r.ahead = r.ahead[used:]
	return row, nil
}

// assemble aligns the first record, joined to as few of the next as it takes.
func (r *sacctRows) assemble() (fields []string, used int, err error) {
	cells := r.peek(0)
	glue := r.splitAt(cells)
	for used = 1; used <= maxBreaks; used++ {
		fields, err = r.align(cells, glue)
		if !errors.Is(err, errMisaligned) {
			return fields, used, err
		}
		cells = r.unpadded(cells)
		next := r.peek(used)
		if next == nil || !r.mayFollow(cells, next) {
			break
		}
		last := len(cells) - 1
		cells = slices.Concat(cells[:last], []string{cells[last] + "\n" + next[0]}, next[1:])
	}
	return nil, 1, errMisaligned
}

// mayFollow says whether next could be more of the row that starts with cells.
func (r *sacctRows) mayFollow(cells, next []string) bool {
	width := len(r.shapes)
	switch {
	case r.isHeader(next), len(cells) >= width && len(r.unpadded(next)) >= width, len(cells) > width+maxSurplus:
		return false
	case len(cells) == 1:
		return r.shapes[0] == textShape
	case r.shapes[0] == textShape && !r.shapes[1].admits(cells[1]):
		return true // the line break is in the first field, so next looks like a whole row
	}
	_, err := r.align(next, r.splitAt(next))
	return errors.Is(err, errMisaligned)
}

// extend adds to a row's last field the lines after it that start no row. It returns how many records the row then has.
func (r *sacctRows) extend(field *string, used int) int {
	for i := used; i <= maxBreaks && r.peek(i) != nil; i++ {
		cells := r.unpadded(r.peek(i))
		if blank(cells...) {
			continue
		}
		if len(cells) > len(r.shapes)/2 || len(cells) > 1 && r.shapes[0].admits(cells[0]) {
			break
		}
		*field += strings.Repeat("\n", i+1-used) + strings.Join(cells, "|")
		used = i + 1
	}
	return used
}

// unaligned passes on a row of the right length, so that parsing names the column at fault.
func (h sacctHeader) unaligned(cells []string) ([]string, error) {
	width, count := len(h.shapes), len(h.unpadded(cells))
	switch {
	case count > width:
		return nil, fmt.Errorf("has %d columns, but the header has %d: a field holds a separator, and it cannot be told which; export with `%s`", count, width, sacctCommand)
	case len(cells) < width, count <= h.lastNeeded():
		return nil, fmt.Errorf("has %d of the %d columns: the row is cut short, or a field holds a line break", count, width)
	}
	return cells[:width], nil
}

// unpadded drops the empty cells that a spreadsheet may have added.
func (h sacctHeader) unpadded(cells []string) []string {
	if !h.csv {
		return cells
	}
	return cells[:max(len(filled(cells)), 1)]
}

// isHeader is true where several exports were put in one file.
func (h sacctHeader) isHeader(cells []string) bool {
	return slices.Equal(filled(cells), filled(h.names))
}
