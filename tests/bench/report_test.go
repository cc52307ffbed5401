package bench

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

const docs = "../../docs/"

// table is rows of cells. The first row is the heading.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

func (t table) String() string {
	var out strings.Builder
	for _, row := range slices.Insert(slices.Clone(t), 1, slices.Repeat([]string{"---"}, len(t[0]))) {
		fmt.Fprintf(&out, "| %s |\n", strings.Join(row, " | "))
	}
	return out.String()
}

// publish prints a table and puts it between its marks in the performance page.
// A run of only some of the rows leaves the page alone.
func publish(b *testing.B, name string, t table, rows int) {
	fmt.Printf("\n%s\n", t)
	if b.Failed() || len(t)-1 < rows {
		return
	}
	const path, end = docs + "performance.md", "<!-- end -->"
	page, err := os.ReadFile(path)
	check(b, err)
	begin := fmt.Sprintf("<!-- make bench: %s -->\n", name)
	before, rest, _ := strings.Cut(string(page), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		b.Fatalf("%s has no place for the %s table", path, name)
	}
	check(b, os.WriteFile(path, []byte(before+begin+t.String()+end+after), 0o644))
}

func percent(share float64, decimals int) string { return fmt.Sprintf("%.*f%%", decimals, 100*share) }

func outOf(part, whole, decimals int) string {
	return fmt.Sprintf("%d of %d (%s)", part, whole, percent(float64(part)/float64(whole), decimals))
}
