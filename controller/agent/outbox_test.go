package agent

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/api"
)

// unpack reads an outbox whose job asked for answer and out.
func unpack(t *testing.T, archive []byte) (map[string]string, error) {
	files := map[string]string{}
	outbox := io.NewSectionReader(bytes.NewReader(archive), 0, int64(len(archive)))
	err := readOutbox(outbox, []string{"answer", "out"}, func(f api.File, content *io.SectionReader) {
		text, err := io.ReadAll(content)
		if err != nil {
			t.Error(err)
		}
		files[f.Name] = string(text)
	})
	return files, err
}

func TestAnOutboxYieldsTheFilesThatWereAskedFor(t *testing.T) {
	want := map[string]string{"answer": "42", "out/empty": "", "out/deep/" + strings.Repeat("é", 100): strings.Repeat("x", 513)}
	var entries []entry
	for name, content := range want {
		entries = append(entries, file(name, content))
	}
	if got, err := unpack(t, pack(t, entries...)); err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAnOutboxMayHoldNothingElse(t *testing.T) {
	special := func(kind byte, target string) entry {
		return entry{Header: tar.Header{Name: "out/special", Typeflag: kind, Linkname: target}}
	}
	for name, bad := range map[string]entry{
		"another name":       file("other", "x"),
		"a longer name":      file("outside", "x"),
		"an absolute name":   file("/out/x", "x"),
		"a way out":          file("out/../../x", "x"),
		"an unclean name":    file("out//x", "x"),
		"too long a name":    file("out/"+strings.Repeat("x", api.MaxPathBytes), "x"),
		"a duplicate":        file("answer", "43"),
		"a symbolic link":    special(tar.TypeSymlink, "../other"),
		"a hard link":        special(tar.TypeLink, "answer"),
		"a character device": special(tar.TypeChar, ""),
	} {
		got, err := unpack(t, pack(t, file("answer", "42"), bad))
		if err == nil || !strings.Contains(err.Error(), "not one of its output files") || !maps.Equal(got, map[string]string{"answer": "42"}) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestATruncatedOutboxYieldsNoPartOfAFile(t *testing.T) {
	const header = 512
	archive := pack(t, file("answer", strings.Repeat("x", 1000)))
	for _, length := range []int{1, header - 1, header, header + 999} {
		if got, err := unpack(t, archive[:length]); err == nil || len(got) > 0 {
			t.Errorf("cut at %d: got %d files, %v", length, len(got), err)
		}
	}
}

func TestAnOutboxMayHoldOnlySoManyFiles(t *testing.T) {
	var entries []entry
	for i := range api.MaxFiles + 1 {
		entries = append(entries, file(fmt.Sprint("out/", i), ""))
	}
	if got, err := unpack(t, pack(t, entries...)); err == nil || len(got) != api.MaxFiles {
		t.Errorf("got %d files, %v", len(got), err)
	}
}
