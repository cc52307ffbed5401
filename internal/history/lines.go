package history

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits of one file.
const (
	MaxLine  = 1 << 20   // bytes; sacct's node lists run long
	MaxRows  = 2_000_000 // lines, with headers and empty ones
	MaxBytes = 1 << 30   // of text, once decompressed

	maxTitles = 100 // lines above the header, other than SWF comments
)

// lines is a file's text, line by line.
type lines struct {
	rest   *bufio.Reader
	text   string
	number int
	err    error
}

func open(r io.Reader) (*lines, error) {
	raw := bufio.NewReader(r)
	magic, err := raw.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, damaged(err)
	}
	r = raw
	if string(magic) == "\x1f\x8b" {
		r, err = gzip.NewReader(raw)
		if err != nil {
			return nil, damaged(err)
		}
	}
	r = transform.NewReader(r, unicode.BOMOverride(transform.Nop))
	return &lines{rest: bufio.NewReaderSize(&limited{r: r}, 64<<10)}, nil
}

// read moves to the next line. It returns io.EOF after the last.
func (l *lines) read() error {
	text, err := l.rest.ReadString('\n')
	if err != nil && (text == "" || !errors.Is(err, io.EOF)) {
		return err
	}
	l.number++
	l.text = strings.TrimRight(text, "\r\n")
	return nil
}

// next moves to the next line that is not blank.
func (l *lines) next() bool {
	for {
		if err := l.read(); err != nil {
			if !errors.Is(err, io.EOF) {
				l.err = err
			}
			return false
		}
		if !blank(l.text) {
			return true
		}
	}
}

// limited fails as soon as its text passes a limit.
type limited struct {
	r                 io.Reader
	size, rows, width int
}

func (l *limited) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	l.size += n
	if l.size > MaxBytes {
		return 0, fmt.Errorf("the log is larger than %d MiB: split it, or keep its newest part", MaxBytes>>20)
	}
	for part := range bytes.Lines(p[:n]) {
		if l.rows >= MaxRows {
			return 0, fmt.Errorf("the log has more than %d rows: split it, or keep its newest part", MaxRows)
		}
		l.width += len(part)
		if l.width > MaxLine {
			return 0, fmt.Errorf("line %d is longer than %d bytes: give a text file with one record a line", l.rows+1, MaxLine)
		}
		if part[len(part)-1] == '\n' {
			l.rows, l.width = l.rows+1, 0
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		err = damaged(err)
	}
	return n, err
}

func damaged(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, gzip.ErrChecksum) {
		return fmt.Errorf("the log is cut short or damaged (%w): copy it again", err)
	}
	return fmt.Errorf("reading the log: %w", err)
}
