package e2e

import (
	"compress/bzip2"
	"io"
	"path/filepath"
	"strings"
	"testing"
)

func (t tenant) runExample(name string) {
	path, err := filepath.Abs("../../examples/" + name)
	t.check(err)
	t.pacer(0, "run -f "+path)
}

func TestAnExample(t *testing.T) {
	onOneHost(t, map[string]func(tenant){
		"primes": func(t tenant) {
			if t.runExample("primes/job.yaml"); t.read("count.txt") != "1229\n" {
				t.Errorf("it counts %q", t.read("count.txt"))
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
