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
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits of a file.
const (
	maxBytes    = 1 << 20
	maxDepth    = 32 // lists and mappings inside each other
	maxKeys     = 5000
	maxKeyBytes = 255

	// These count every alias in full.
	maxValues = 50_000
	maxText   = 4 * maxBytes
)

var errTooDeep = fmt.Errorf("lists and mappings are nested more than %d deep", maxDepth)

// Read returns the one document in r. Messages call the file name.
func Read(name string, r io.Reader) (Value, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxBytes+1))
	if err != nil {
		return Value{}, fmt.Errorf("reading %s: %w", name, err)
	}
	if len(data) > maxBytes {
		return Value{}, fmt.Errorf("%s is larger than the limit of %d MiB", name, maxBytes>>20)
	}
	f := file(name)
	text, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), data)
	if err != nil {
		return Value{}, f.errorf(lastLine(text), "this is not UTF-8 text; save the file as UTF-8")
	}
	root, err := f.parse(normalize(text))
	if err != nil {
		return Value{}, err
	}
	return (&builder{file: f}).value(root, "the file", 0)
}

// file is the name of a file in messages.
type file string

func (f file) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", f, line, fmt.Errorf(format, args...))
}

func lastLine(text []byte) int { return 1 + bytes.Count(text, []byte("\n")) }

// parse returns the only document that is not empty.
func (f file) parse(text []byte) (*yaml.Node, error) {
	var documents []yaml.Node
	limits := loaderlimits.New(loaderlimits.DepthValue(maxDepth))
	if err := yaml.Load(text, &documents, yaml.WithAllDocuments(), yaml.WithPlugin(limits)); err != nil {
		return nil, f.syntaxError(text, err)
	}
	var root *yaml.Node
	for _, document := range documents {
		body := document.Content[0]
		if body.Tag == "!!null" && body.Value == "" {
			continue
		}
		if root != nil {
			return nil, f.errorf(body.Line, "a second document begins here; keep one in each file")
		}
		root = body
	}
	if root == nil {
		return nil, fmt.Errorf("%s is empty", f)
	}
	return root, nil
}

// syntaxError does not quote the file, which may hold secrets.
func (f file) syntaxError(text []byte, err error) error {
	syntax, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fmt.Errorf("%s is not YAML or JSON: %w", f, err)
	}
	lines := strings.Split(string(text), "\n")
	line, message := min(max(syntax.Mark.Line, 1), len(lines)), syntax.Message
	switch {
	case syntax.Stage == yaml.ReaderStage: // it gives an offset, and no line
		return f.errorf(lastLine(text[:min(syntax.Mark.Index, len(text))]), "%s; save the file as plain UTF-8 text", message)
	case strings.HasPrefix(message, "exceeded max depth"):
		return f.errorf(line, "%w", errTooDeep)
	case strings.HasPrefix(message, "unknown anchor") || strings.HasSuffix(syntax.ContextMsg, "an alias"):
		return f.errorf(line, "YAML reads * as the start of an alias, and no & before it has that name; put text that begins with * in quotes")
	case strings.HasPrefix(strings.TrimLeft(lines[line-1], " "), "\t") && !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")):
		return f.errorf(line, "this line is indented with a tab; YAML needs spaces")
	case strings.HasPrefix(lines[line-1], "```"):
		return f.errorf(line, "this line is a Markdown code fence; remove it")
	case syntax.ContextMsg != "":
		message += fmt.Sprintf(" %s from line %d", syntax.ContextMsg, syntax.ContextMark.Line)
	}
	return f.errorf(line, "this is not YAML or JSON: %s; check the indentation, the brackets and the space after each key's colon, "+
		"and put text that has punctuation in 'single quotes'", message)
}

var (
	stringOrComment = regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"|//.*|(?s:/\*.*?(?:\*/|$))`)
	// The parser refuses a version other than 1.1, and a blank line that has a tab.
	refusedLine = regexp.MustCompile(`(?m)^(%YAML 1\.2| *\t[ \t]*)\r?$`)
)

// normalize rewrites, line for line, what people write and the parser does not take.
func normalize(text []byte) []byte {
	text = refusedLine.ReplaceAll(text, nil)
	if json.Valid(stringOrComment.ReplaceAllFunc(text, dropComment)) {
		return stringOrComment.ReplaceAllFunc(text, requote)
	}
	return bytes.ReplaceAll(text, []byte("\u00a0"), []byte(" ")) // as pasted from a web page
}

// dropComment keeps a JSON string, and only the line ends of a comment.
func dropComment(match []byte) []byte {
	if match[0] == '"' {
		return match
	}
	return []byte(" " + strings.Repeat("\n", lastLine(match)-1))
}

// requote drops a comment, and writes a JSON string without surrogate pairs, which YAML lacks.
func requote(match []byte) []byte {
	var text string
	if err := json.Unmarshal(match, &text); err != nil {
		return dropComment(match)
	}
	return strconv.AppendQuote(nil, text)
}
