package guest

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
)

func TestTheStandardLibraryReadsAnArchive(t *testing.T) {
	entries := []struct {
		kind          byte
		name, content string
	}{
		{tarFile, "empty", ""},
		{tarDirectory, "out/nothing", ""},
		{tarFile, strings.Repeat("n", tarNameSize), strings.Repeat("x", tarBlock)},
		{tarFile, strings.Repeat("n", tarNameSize+1), "x"},
		{tarFile, strings.Repeat("résumé/", 300) + "end", strings.Repeat("x", tarBlock+1)},
	}
	var archive bytes.Buffer
	for _, e := range entries {
		if err := writeEntry(&archive, e.kind, e.name, 0o755, int64(len(e.content)), strings.NewReader(e.content)); err != nil {
			t.Fatal(err)
		}
	}
	if err := endArchive(&archive); err != nil {
		t.Fatal(err)
	}
	r := tar.NewReader(&archive)
	for _, want := range entries {
		header, err := r.Next()
		if err != nil {
			t.Fatal(err)
		}
		content, err := io.ReadAll(r)
		if err != nil || header.Typeflag != want.kind || header.Name != want.name || header.Mode != 0o755 || string(content) != want.content {
			t.Errorf("%s reads as %+v with %q: %v", want.name, header, content, err)
		}
	}
	if _, err := r.Next(); !errors.Is(err, io.EOF) {
		t.Errorf("the archive ends with %v", err)
	}
}

func TestAHugeFileKeepsItsSizeAndAShortOneIsTorn(t *testing.T) {
	const size = 1 << 40
	var archive bytes.Buffer
	if err := writeEntry(&archive, tarFile, "huge", 0o644, size, strings.NewReader("x")); !errors.Is(err, errTruncated) {
		t.Errorf("writing it: %v", err)
	}
	if header, err := tar.NewReader(&archive).Next(); err != nil || header.Size != size {
		t.Errorf("it reads as %+v: %v", header, err)
	}
}
