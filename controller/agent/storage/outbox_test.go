package storage

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"maps"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// unpack reads an outbox whose job asked for answer and out.
func unpack(t *testing.T, archive []byte) (map[string]string, error) {
	files := map[string]string{}
	outbox := io.NewSectionReader(bytes.NewReader(archive), 0, int64(len(archive)))
	err := ReadOutbox(outbox, []string{"answer", "out"}, func(f api.File, content *io.SectionReader) {
		text, err := io.ReadAll(content)
		if err != nil {
			t.Error(err)
		}
		files[f.Name] = string(text)
		if f.Link {
			files[f.Name] = "-> " + string(text)
		}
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
		"a duplicate":        file("answer", "43"),
		"a link to no name":  special(tar.TypeSymlink, ""),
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
	if got, err := unpack(t, pack(t, entries...)); err == nil || len(got) != api.MaxFiles || protocol.MaxFiles != api.MaxFiles {
		t.Errorf("got %d files, %v", len(got), err)
	}
}

func linkEntry(name, target string) entry {
	return entry{Header: tar.Header{Name: name, Typeflag: tar.TypeSymlink, Linkname: target}}
}

func TestAnOutputPastALimitIsNamedAndCostsNoOther(t *testing.T) {
	long := "out/" + strings.Repeat("deep/", 800) + "end"
	got, err := unpack(t, pack(t, file(long+strings.Repeat("x", 100), "x"), file(long, "1"), file("out/caf\xe9", "2"), linkEntry("out/link", "nowhere")))
	if want := map[string]string{long: "1", "out/caf\xe9": "2", "out/link": "-> nowhere"}; !maps.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if err == nil || !strings.Contains(err.Error(), `xxx" is left out: its name has 4107 bytes`) {
		t.Errorf("got %v", err)
	}
}

func TestNoOutputLiesBelowALink(t *testing.T) {
	link, below := linkEntry("out/door", "/etc"), file("out/door/in/side", "x")
	for _, entries := range [][]entry{{link, below}, {below, link}} {
		if got, err := unpack(t, pack(t, entries...)); err == nil || len(got) != 1 {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

// entry is a member of an archive.
type entry struct {
	tar.Header
	content string
}

func file(name, content string) entry { return entry{tar.Header{Name: name, Mode: 0o644}, content} }

func pack(t testing.TB, entries ...entry) []byte {
	var buffer bytes.Buffer
	archive := tar.NewWriter(&buffer)
	for _, e := range entries {
		e.Size = int64(len(e.content))
		if err := archive.WriteHeader(&e.Header); err != nil {
			t.Error(err)
		}
		if _, err := io.WriteString(archive, e.content); err != nil {
			t.Error(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Error(err)
	}
	return buffer.Bytes()
}
