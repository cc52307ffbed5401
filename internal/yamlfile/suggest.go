package yamlfile

import (
	"fmt"
	"strings"
)

// suggest names the field that key was likely meant to be, or else all of them.
func suggest(key string, fields []Field) string {
	key = fold(key)
	var all []string
	best, least := "", max(1, (len(key)+1)/3)+1
	for _, f := range fields {
		all = append(all, f.Names[0])
		for _, name := range f.Names {
			name = fold(name)
			d := distance(key, name)
			if len(key) >= 3 && (strings.HasPrefix(name, key) || strings.HasPrefix(key, name)) { // mem, environment
				d = min(d, 1)
			}
			if d < least {
				best, least = f.Names[0], d
			}
		}
	}
	if best == "" {
		return "the keys are " + strings.Join(all, ", ")
	}
	return fmt.Sprintf("did you mean %q?", best)
}

// distance counts the letters to add, drop, change or swap to make b of a.
func distance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			case i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1]:
				d[i][j] = 1 + min(d[i-2][j-2], d[i-1][j], d[i][j-1])
			default:
				d[i][j] = 1 + min(d[i-1][j-1], d[i-1][j], d[i][j-1])
			}
		}
	}
	return d[len(a)][len(b)]
}
