package history

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
)

type outageHeader struct {
	columns
	separator rune
	width     int
}

// parseOutageHeader returns errFormat if line does not look like one.
func parseOutageHeader(line string) (outageHeader, error) {
	for _, separator := range separators {
		names, err := newCSV(strings.NewReader(line), separator).Read()
		if err != nil {
			continue
		}
		h := outageHeader{newColumns(names), separator, len(names)}
		missing := slices.DeleteFunc([]string{"host", "down", "up"}, h.has)
		switch len(missing) {
		case 0:
			return h, nil
		case 1:
			return h, fmt.Errorf("the header lacks %s: name the columns host,down,up", missing[0])
		}
	}
	return outageHeader{}, errFormat
}

func (l *Log) readOutages(in *lines, h outageHeader, zone *time.Location) error {
	l.Format = "outages"
	next := in.csvRecords(h.separator)
	for {
		row, err := next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case blank(row.cells...), strings.EqualFold(h.get(row.cells, "down"), "down"):
			continue
		}
		outage, err := h.outage(row.cells, zone)
		if err == nil {
			err = l.checkPast("the outage begins", outage.Down)
		}
		if err == nil {
			l.Outages = append(l.Outages, outage)
		} else if err := l.skip(row.line, err); err != nil {
			return err
		}
	}
}

func (h outageHeader) outage(row []string, zone *time.Location) (o api.Outage, err error) {
	if len(filled(row)) > h.width {
		return o, fmt.Errorf("has %d columns, but the header has %d: quote fields that hold %q", len(row), h.width, h.separator)
	}
	o.Host = clip(h.get(row, "host"))
	if o.Host == "" {
		return o, errors.New("the host is empty")
	}
	o.Down, err = parseTime(h.get(row, "down"), zone)
	if err != nil {
		return o, fmt.Errorf("column down: %w", err)
	}
	up := h.get(row, "up")
	if up == "" {
		return o, nil
	}
	o.Up, err = parseTime(up, zone)
	if err != nil {
		return o, fmt.Errorf("column up: %w", err)
	}
	if o.Up.Before(o.Down) {
		return o, errors.New("up is before down")
	}
	return o, nil
}
