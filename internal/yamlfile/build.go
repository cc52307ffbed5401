package yamlfile

import (
	"slices"

	"go.yaml.in/yaml/v4"
)

// harmlessTags say nothing that changes a value's text.
var harmlessTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!timestamp", "!!seq", "!!map"}

// builder turns the parser's nodes into values, and expands aliases within the limits.
type builder struct {
	file               file
	values, text, keys int
	aliases            int // how many are being expanded
}

// value builds n, which messages call label.
func (b *builder) value(n *yaml.Node, label string, depth int) (Value, error) {
	if n.Kind == yaml.AliasNode {
		b.aliases++
		v, err := b.value(n.Alias, label, depth)
		b.aliases--
		v.Line = n.Line
		return v, err
	}
	v := Value{Kind: Scalar, Text: n.Value, Line: n.Line, file: b.file, label: label}
	b.values++
	b.text += len(n.Value)
	switch {
	case depth > maxDepth: // which also ends an alias that contains itself
		return v, v.Errorf("%w", errTooDeep)
	case b.values > maxValues || b.text > maxText:
		return v, v.Errorf("there are more than %d values or %d MiB of text, counting each alias in full", maxValues, maxText>>20)
	case n.Tag == "!" || n.Style&yaml.TaggedStyle != 0 && !slices.Contains(harmlessTags, n.Tag):
		return v, v.Errorf("YAML reads %q as a tag; put text that begins with ! in quotes", n.Tag)
	case n.Kind == yaml.SequenceNode:
		return b.list(v, n.Content, depth+1)
	case n.Kind == yaml.MappingNode:
		return b.mapping(v, n.Content, depth+1)
	case n.Tag == "!!null":
		v.Kind = Null
	}
	return v, nil
}

func (b *builder) list(v Value, nodes []*yaml.Node, depth int) (Value, error) {
	v.Kind = List
	for _, n := range nodes {
		item, err := b.value(n, "an item of "+v.label, depth)
		if err != nil {
			return v, err
		}
		v.items = append(v.items, item)
	}
	return v, nil
}

func (b *builder) mapping(v Value, nodes []*yaml.Node, depth int) (Value, error) {
	v.Kind = Mapping
	var merged []entry
	for pair := range slices.Chunk(nodes, 2) {
		key, err := b.key(pair[0], depth)
		if err != nil {
			return v, err
		}
		value, err := b.value(pair[1], key.Text, depth)
		if err != nil {
			return v, err
		}
		if pair[0].Tag != "!!merge" {
			v.entries = append(v.entries, entry{key: key, value: value})
			continue
		}
		for _, source := range value.Items() {
			if source.Kind != Mapping {
				return v, source.notA(Mapping)
			}
			for _, e := range source.entries {
				e.merged = true
				merged = append(merged, e)
			}
		}
	}
	v.entries = append(v.entries, merged...)
	return v, nil
}

func (b *builder) key(n *yaml.Node, depth int) (Value, error) {
	key, err := b.value(n, "a key", depth)
	if b.aliases == 0 {
		b.keys++
	}
	switch {
	case err != nil:
		return key, err
	case b.keys > maxKeys:
		return key, key.Errorf("there are more than %d keys", maxKeys)
	case len(key.Text) > maxKeyBytes:
		return key, key.Errorf("this key is longer than %d bytes", maxKeyBytes)
	}
	_, err = key.Word()
	return key, err
}
