package yamlfile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/xrash/smetrics"
)

// Field is a key that a mapping may have.
type Field struct {
	Names []string // the first is the one that messages suggest
	Read  func(Value) error
}

// Fields reads a mapping whose keys are known, in the file's order. Letter case,
// spaces, - and _ do not matter in a key, and one set to null counts as absent.
// It returns every fault: those of Read, and unknown and repeated keys.
func (v Value) Fields(fields ...Field) error {
	known := map[string]Field{}
	for _, f := range fields {
		for _, name := range f.Names {
			known[fold(name)] = f
		}
	}
	identify := func(key string) string {
		if f, ok := known[fold(key)]; ok {
			return f.Names[0]
		}
		return key
	}
	return v.each(identify, func(key, value Value) error {
		f, ok := known[fold(key.Text)]
		switch {
		case !ok:
			return key.Errorf("unknown key %q; %s", key.Text, suggest(key.Text, fields))
		case value.Kind == Null && value.Text != "":
			return nil
		}
		return f.Read(value)
	})
}

// VersionedFields is Fields with an optional version key, from 1 to newest. A
// bad version is the only fault reported, as the other keys may be right for it.
func (v Value) VersionedFields(newest int, fields ...Field) error {
	for _, e := range v.entries {
		if fold(e.key.Text) != "version" || e.value.Kind == Null {
			continue
		}
		switch n, err := strconv.Atoi(strings.TrimSuffix(e.value.Text, ".0")); {
		case err != nil || n < 1:
			return e.key.Errorf("version is that of the file's format, a whole number; write version: %d", newest)
		case n > newest:
			return e.key.Errorf("the file's format is version %d and this program reads up to %d: upgrade it", n, newest)
		}
	}
	return v.Fields(append(slices.Clone(fields), Field{[]string{"version"}, func(Value) error { return nil }})...)
}

// suggest names the field that key was likely meant to be, or else all of them.
func suggest(key string, fields []Field) string {
	const boostAbove, prefixLength = 0.7, 4 // Winkler's own
	var all []string
	best, bestScore := "", 0.8
	for _, f := range fields {
		all = append(all, f.Names[0])
		score := smetrics.JaroWinkler(fold(key), fold(f.Names[0]), boostAbove, prefixLength)
		if score > bestScore {
			best, bestScore = f.Names[0], score
		}
	}
	if best == "" {
		return "the keys are " + strings.Join(all, ", ")
	}
	return fmt.Sprintf("did you mean %q?", best)
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

func fold(key string) string { return separators.Replace(strings.ToLower(key)) }
