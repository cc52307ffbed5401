package yamlfile

import (
	"strings"

	"github.com/goccy/go-yaml/token"
)

// screen refuses what the parser would misread, or spend minutes and gigabytes
// on. Looking at the tree would be too late for either.
func (f file) screen(tokens token.Tokens) error {
	var (
		open          nesting
		keys, markers int
		directive     int // the line of the last, such as %YAML 1.2
		begun, ended  bool
		inBlock       bool // the token is the text after | or >
	)
	if most := 4 * MaxValues; len(tokens) > most { // a key, a colon, a value and a comma
		return f.tooMany(tokens[most].Position.Line)
	}
	for _, t := range tokens {
		line := t.Position.Line
		switch {
		case t.Type == token.CommentType || line == directive:
			continue
		case t.Type == token.DirectiveType && !begun:
			directive = line
			continue
		case t.Type == token.DocumentHeaderType || t.Type == token.DocumentEndType:
			markers++
			if markers > MaxDepth { // the parser nests a call for each
				return f.secondDocument(line)
			}
			ended = begun || markers > 1
			continue
		case ended:
			return f.secondDocument(line)
		case !inBlock && hasBareTab(t):
			return f.errorf(line, `there is a tab inside this text; write a space, or \t inside "double quotes"`)
		case t.Type == token.MappingValueType && t.Prev != nil:
			keys++
			if keys > MaxKeys {
				return f.errorf(line, "there are more than %d keys", MaxKeys)
			}
			if len(t.Prev.Value) > MaxKeyBytes {
				return f.errorf(line, "this key is longer than %d bytes", MaxKeyBytes)
			}
		}
		if open.pass(t) > MaxDepth {
			return f.tooDeep(line)
		}
		begun, inBlock = true, t.Type == token.LiteralType || t.Type == token.FoldedType
	}
	return nil
}

func (f file) secondDocument(line int) error {
	return f.errorf(line, "a second document begins here; keep one in each file")
}

func (f file) tooMany(line int) error {
	return f.errorf(line, "there are more than %d values or %d MiB of text, counting each alias in full", MaxValues, maxText>>20)
}

func (f file) tooDeep(line int) error {
	return f.errorf(line, "lists and mappings are nested more than %d deep", MaxDepth)
}

// hasBareTab finds the tabs that the lexer drops from unquoted text, and those
// that make it lose its place in double quotes.
func hasBareTab(t *token.Token) bool {
	return t.Type != token.SingleQuoteType && t.Type != token.InvalidType && strings.Contains(strings.TrimSpace(t.Origin), "\t")
}

// nesting is the lists and mappings that are open at a token.
type nesting struct {
	brackets int
	columns  []int // of those that are written by indentation
}

// pass returns the depth after t. It may count low, by up to half.
func (n *nesting) pass(t *token.Token) int {
	switch t.Type {
	case token.SequenceStartType, token.MappingStartType:
		n.brackets++
	case token.SequenceEndType, token.MappingEndType:
		n.brackets = max(n.brackets-1, 0)
	case token.SequenceEntryType, token.MappingKeyType:
		n.indent(t.Position.Column)
	case token.MappingValueType:
		if n.brackets == 0 && t.Prev != nil {
			n.indent(t.Prev.Position.Column)
		}
	default:
	}
	return n.brackets + len(n.columns)
}

func (n *nesting) indent(column int) {
	for len(n.columns) > 0 && n.columns[len(n.columns)-1] >= column {
		n.columns = n.columns[:len(n.columns)-1]
	}
	n.columns = append(n.columns, column)
}
