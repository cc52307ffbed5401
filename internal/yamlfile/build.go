package yamlfile

import (
	"slices"

	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/token"
)

// maxText bounds all scalars together, with every alias expanded.
const maxText = 4 * MaxBytes

// harmlessTags say nothing that changes a value's text.
var harmlessTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!timestamp", "!!seq", "!!map"}

// builder turns the parser's tree into values.
type builder struct {
	file         file
	anchors      map[string]anchor
	values, text int
}

// anchor is a named value and its size. It is named only once it is whole, so
// no alias can make a loop.
type anchor struct {
	value        Value
	values, text int
}

// value builds n, which messages call label.
func (b *builder) value(n ast.Node, label string) (Value, error) {
	t := n.GetToken()
	v := Value{Kind: Scalar, Text: t.Value, Line: t.Position.Line, file: b.file, label: label}
	var err error
	switch n := n.(type) {
	case *ast.AnchorNode:
		values, text := b.values, b.text
		v, err = b.value(n.Value, label)
		b.anchors[n.Name.GetToken().Value] = anchor{v, b.values - values, b.text - text}
		return v, err
	case *ast.AliasNode:
		return b.alias(v, n.Value.GetToken().Value)
	case *ast.TagNode:
		if !slices.Contains(harmlessTags, t.Value) || n.Value == nil {
			return v, v.Errorf("YAML reads %q as a tag; put text that begins with ! in quotes", t.Value)
		}
		v, err = b.value(n.Value, label)
		if v.Kind == Null {
			v.Kind = Scalar
		}
		return v, err
	case *ast.MappingKeyNode:
		return b.value(n.Value, label)
	case *ast.LiteralNode:
		v.Text = n.Value.Value
	case *ast.NullNode:
		v.Kind = Null
		if t.Type == token.ImplicitNullType {
			v.Text = ""
		}
	case *ast.SequenceNode:
		v.Kind, v.Text = List, ""
		err = b.list(&v, n.Values)
	case *ast.MappingNode:
		v.Kind, v.Text = Mapping, ""
		err = b.mapping(&v, n.Values)
	}
	if err != nil {
		return v, err
	}
	if v.depth > MaxDepth {
		return v, b.file.tooDeep(v.Line)
	}
	return v, b.count(v.Line, 1, len(v.Text))
}

func (b *builder) count(line, values, text int) error {
	b.values, b.text = b.values+values, b.text+text
	if b.values > MaxValues || b.text > maxText {
		return b.file.tooMany(line)
	}
	return nil
}

func (b *builder) alias(at Value, name string) (Value, error) {
	a, known := b.anchors[name]
	if !known {
		return at, at.Errorf("YAML reads *%s as an alias, and no &%[1]s comes before it; put text that begins with * in quotes", name)
	}
	a.value.label, a.value.Line = at.label, at.Line
	return a.value, b.count(at.Line, a.values, a.text)
}

func (b *builder) list(v *Value, nodes []ast.Node) error {
	for _, n := range nodes {
		item, err := b.value(n, "an item of "+v.label)
		if err != nil {
			return err
		}
		v.items, v.depth = append(v.items, item), max(v.depth, item.depth+1)
	}
	return nil
}

func (b *builder) mapping(v *Value, nodes []*ast.MappingValueNode) error {
	var merged []entry
	for _, n := range nodes {
		key, err := b.value(n.Key, "a key")
		if err == nil {
			_, err = key.Word()
		}
		if err != nil {
			return err
		}
		value, err := b.value(n.Value, key.Text)
		if err != nil {
			return err
		}
		v.depth = max(v.depth, value.depth+1)
		if !n.Key.IsMergeKey() {
			v.entries = append(v.entries, entry{key: key, value: value})
			continue
		}
		for _, source := range value.Items() {
			if source.Kind != Mapping {
				return source.notA(Mapping)
			}
			for _, e := range source.entries {
				e.merged = true
				merged = append(merged, e)
			}
		}
	}
	v.entries = append(v.entries, merged...)
	return nil
}
