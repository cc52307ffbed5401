package e2e

import (
	"compress/bzip2"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func (t tenant) runExample(name string) {
	path, err := filepath.Abs("../../examples/" + name)
	t.check(err)
	t.pacer(0, "run -f "+path)
}

func countWords(t tenant) string {
	pages, err := filepath.Glob("../../docs/*.md")
	t.check(err)
	counts := map[string]int{}
	for _, page := range pages {
		text, err := os.ReadFile(page)
		t.check(err)
		for _, word := range regexp.MustCompile(`[A-Za-z]+`).FindAllString(string(text), -1) {
			counts[word]++
		}
	}
	var out strings.Builder
	for _, word := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintln(&out, word, counts[word])
	}
	return out.String()
}

func TestAnExample(t *testing.T) {
	onOneHost(t, map[string]func(tenant){
		"primes": func(t tenant) {
			t.runExample("primes/job.yaml")
			if t.read("count.txt") != "1229\n" {
				t.Errorf("it counts %q", t.read("count.txt"))
			}
		},
		"wordcount": func(t tenant) {
			t.runExample("wordcount/job.yaml")
			if want := countWords(t); t.read("wordcount.txt") != want {
				t.Errorf("it counts\n%.300s\nand one process\n%.300s", t.read("wordcount.txt"), want)
			}
		},
		"sweep": func(t tenant) {
			t.runExample("sweep/job.yaml")
			for task, period := range []int{1, 2, 4, 3} {
				t.wantText(t.read(fmt.Sprintf("task/%d/orbit.txt", task)), fmt.Sprintf("has period %d\n", period))
			}
		},
		"archive": func(t tenant) {
			t.runExample("archive.json")
			archive, err := io.ReadAll(bzip2.NewReader(strings.NewReader(t.read("primes.tar.bz2"))))
			t.check(err)
			t.wantText(string(archive), "primes/count.sh", "$PACER_PROGRESS")
		},
	})
}
