// Package yamlfile reads a YAML or JSON file that a person wrote into values
// that keep their order, their line and their text as typed. What a value means
// is the caller's to say, so it imports nothing of Pacer.
package yamlfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits of a file.
const (
	MaxBytes    = 1 << 20
	MaxDepth    = 32     // lists and mappings inside each other
	MaxValues   = 50_000 // with every alias expanded
	MaxKeys     = 5000   // the parser's time grows with their square
	MaxKeyBytes = 255
)

var (
	lineEnd   = regexp.MustCompile(`\r+\n|\r`)
	tabsAlone = regexp.MustCompile(`(?m)^ *\t[ \t]*$`) // the parser takes them for indentation

	stringOrComment = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|//.*|(?s:/\*.*?(?:\*/|$))`)
)

// Read returns the one document in r. Messages call the file name.
func Read(name string, r io.Reader) (Value, error) {
	f := file(name)
	text, err := f.decode(r)
	if err != nil {
		return Value{}, err
	}
	tokens := lexer.Tokenize(text)
	if err := f.screen(tokens); err != nil {
		return Value{}, err
	}
	// Duplicates are found later, to be reported beside the other faults.
	tree, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return Value{}, f.syntaxError(text, err)
	}
	for _, doc := range tree.Docs {
		if doc.Body != nil && doc.Body.Type() != ast.DirectiveType {
			return (&builder{file: f, anchors: map[string]anchor{}}).value(doc.Body, "the file")
		}
	}
	return Value{}, fmt.Errorf("%s is empty", f)
}

// file is the name of a file in messages.
type file string

func (f file) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", f, line, fmt.Errorf(format, args...))
}

// decode undoes what editors and web pages do to text.
func (f file) decode(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxBytes+1))
	if len(data) > MaxBytes {
		return "", fmt.Errorf("%s is larger than the limit of %d MiB", f, MaxBytes>>20)
	}
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		return "", fmt.Errorf("reading %s: %w", f, err)
	}
	data = lineEnd.ReplaceAll(data, []byte("\n"))
	for i, line := range bytes.Split(data, []byte("\n")) {
		if !utf8.Valid(line) || bytes.Contains(line, []byte{0}) {
			return "", f.errorf(i+1, "this is not UTF-8 text; save the file as UTF-8")
		}
	}
	if plain := stringOrComment.ReplaceAllFunc(data, dropComment); json.Valid(plain) {
		data = plain // any no-break spaces are inside strings, and meant
	} else {
		data = bytes.ReplaceAll(data, []byte("\u00a0"), []byte(" "))
	}
	return string(tabsAlone.ReplaceAll(data, nil)), nil
}

// dropComment keeps a JSON string, and only the line ends of a comment.
func dropComment(match []byte) []byte {
	if match[0] == '"' {
		return match
	}
	return append([]byte(" "), bytes.Repeat([]byte("\n"), bytes.Count(match, []byte("\n")))...)
}

// syntaxError does not quote the file, which may hold secrets.
func (f file) syntaxError(text string, err error) error {
	syntax, ok := errors.AsType[yaml.Error](err)
	if !ok || syntax.GetToken() == nil {
		return fmt.Errorf("%s is not YAML or JSON: %w", f, err)
	}
	line, lines := syntax.GetToken().Position.Line, strings.Split(text, "\n")
	source := lines[min(max(line, 1), len(lines))-1]
	if strings.HasPrefix(strings.TrimLeft(source, " "), "\t") && !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return f.errorf(line, "this line is indented with a tab; YAML needs spaces")
	}
	return f.errorf(line, "this is not YAML or JSON: %s; check the indentation, the brackets and the space after each key's colon, "+
		"and put text that has punctuation in 'single quotes'", syntax.GetMessage())
}
