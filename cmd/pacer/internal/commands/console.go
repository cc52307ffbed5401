package commands

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"
)

// console is the program's two outputs, and the status line that may be at the
// bottom of the second. It is not safe for concurrent use.
type console struct {
	stdout, stderr io.Writer
	json           bool

	answered bool // the one JSON value has been printed
	status   bool // a status line is showing
	midLine  bool // a job's output has left the cursor in mid-line
}

func newConsole(stdout, stderr io.Writer) *console { return &console{stdout: stdout, stderr: stderr} }

// width returns the width of a terminal, or 0 for anything else.
func width(w io.Writer) int {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return 0
	}
	if columns, _, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 {
		return columns
	}
	return 80
}

// say writes a line about what Pacer is doing.
func (c *console) say(format string, args ...any) {
	c.clearStatus()
	if c.midLine {
		fmt.Fprintln(c.stderr)
		c.midLine = false
	}
	fmt.Fprintln(c.stderr, sentence(format, args))
}

// sentence escapes its arguments whole, so that only the format can start a line. An error may
// have several.
func sentence(format string, args []any) string {
	for i, arg := range args {
		if word, is := arg.(string); is {
			args[i] = escape(word, "")
		}
	}
	return escape(fmt.Sprintf(format, args...), "\n")
}

func (c *console) fail(err error) {
	c.say("pacer: %v", err)
	if c.json && !c.answered {
		_ = answer(c, map[string]string{"error": err.Error()}, nil) // there is nowhere left to complain
	}
}

// answer prints a command's result: as JSON, or else by calling plain.
func answer[T any](c *console, value T, plain func()) error {
	c.clearStatus()
	if !c.json {
		if plain != nil {
			plain()
		}
		return nil
	}
	c.answered = true
	text, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(c.stdout, escape(string(text), "\n"))
	return err
}

// line prints part of a result.
func (c *console) line(format string, args ...any) {
	fmt.Fprintln(c.stdout, sentence(format, args))
}

// table prints rows in columns.
func (c *console) table(rows [][]string) {
	w := tabwriter.NewWriter(c.stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = escape(cell, "")
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	w.Flush()
}

// setStatus redraws the status line, on a terminal only.
func (c *console) setStatus(text string) {
	columns := width(c.stderr)
	if columns == 0 || c.midLine {
		return
	}
	runes := []rune(escape(text, ""))
	fmt.Fprint(c.stderr, "\r", string(runes[:min(len(runes), columns-1)]), "\x1b[K")
	c.status = true
}

func (c *console) clearStatus() {
	if c.status {
		fmt.Fprint(c.stderr, "\r\x1b[K")
		c.status = false
	}
}

// guestOutput returns a writer for a job's stream. A file or a pipe gets the
// bytes as they are, and a terminal gets them as text.
func (c *console) guestOutput(w io.Writer) io.Writer {
	if width(w) == 0 {
		return w
	}
	return &terminalWriter{console: c, terminal: w}
}
