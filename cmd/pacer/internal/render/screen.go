package render

import (
	"bytes"
	"io"
	"regexp"
	"slices"
	"unicode/utf8"
)

var (
	// sequence is what a terminal takes as one command, or the start of one: a
	// control sequence, a string such as a title, or a short escape.
	sequence = regexp.MustCompile(`^\x1b(\[[0-?]*[ -/]*([@-~]|$)|[]PX^_][^\x07\x1b]*(\x07|\x1b\\|\x1b?$)|[ -/]*([0-~]|$))`)
	// unfinished is such a start.
	unfinished = regexp.MustCompile(`^\x1b(\[[0-?]*[ -/]*|[]PX^_][^\x07\x1b]*\x1b?|[ -/]*)$`)
	// drawing are the commands that only move the cursor and draw.
	drawing = regexp.MustCompile(`^\x1b(\[[0-9;:]*[@A-HJ-MPSTXdfmr]|\[\?(1|7|25|1049)[hl]|[78DEM=>]|\([B0])$`)
)

// screenWriter shows an interactive guest on a terminal. It may draw there, but
// whatever could make the terminal answer, or reach its title or clipboard, is
// left out.
type screenWriter struct {
	terminal io.Writer
	held     []byte // the start of a command or a character
}

func (w *screenWriter) Write(data []byte) (int, error) {
	const longest = 256 // of a command worth waiting for
	var out bytes.Buffer
	rest := slices.Concat(w.held, data)
	for utf8.FullRune(rest) && (rest[0] != '\x1b' || len(rest) > longest || !unfinished.Match(rest)) {
		if command := sequence.Find(rest); command != nil {
			out.Write(drawing.Find(command))
			rest = rest[len(command):]
			continue
		}
		r, size := utf8.DecodeRune(rest)
		if text := string(r); escape(text, "\a\b\t\n\r") == text {
			out.WriteString(text)
		}
		rest = rest[size:]
	}
	w.held = bytes.Clone(rest)
	_, err := w.terminal.Write(out.Bytes())
	return len(data), err
}
