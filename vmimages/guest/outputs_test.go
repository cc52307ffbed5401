package guest

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// packed returns NAME>TARGET or NAME for each entry that fits on a disk of 1 MiB.
func packed(t *testing.T, entries []protocol.Entry, left *omissions) (names []string) {
	disk, err := os.CreateTemp(t.TempDir(), "outbox")
	check(t, err)
	defer disk.Close()
	length, err := packOutputs(disk, 1<<20, entries, left)
	check(t, err)
	archive := tar.NewReader(io.NewSectionReader(disk, 0, length))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return names
		}
		check(t, err)
		names = append(names, strings.TrimSuffix(header.Name+">"+header.Linkname, ">"))
	}
}

func TestAnOutputThatDoesNotFitOrCannotBeReadCostsNoOther(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.WriteFile("sparse", nil, 0o644), os.Truncate("sparse", 1<<30),
		os.WriteFile("shrinks", make([]byte, 5000), 0o644), os.WriteFile("good", []byte("x"), 0o644))
	var left omissions
	entries := listOutputs(protocol.Task{Outputs: []string{"sparse", "shrinks", "good"}}, &left)
	check(t, os.Truncate("shrinks", 4000))
	if got := packed(t, entries, &left); !slices.Equal(got, []string{"good"}) {
		t.Errorf("got %q", got)
	}
	if len(left.lost) != 2 || !strings.Contains(left.lost[0], "do not fit") || !strings.Contains(left.lost[1], `"shrinks"`) {
		t.Errorf("it says %q", left.lost)
	}
}

func TestADirectoryOfTooManyFilesCostsNoOtherOutput(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.Mkdir("many", 0o755), os.WriteFile("report", nil, 0o644))
	for i := range protocol.MaxFiles + 1 {
		check(t, os.Link("report", fmt.Sprint("many/", i)))
	}
	var left omissions
	entries := listOutputs(protocol.Task{Outputs: []string{"many", "report"}}, &left)
	if len(entries) != protocol.MaxFiles || entries[0].Name != "report" || !strings.Contains(protocol.Summarize(left.lost), "limit of 10000 files") {
		t.Errorf("got %d files, and it says %q", len(entries), left.lost)
	}
}

func TestALinkIsCopiedIfItCouldBePartedFromItsTarget(t *testing.T) {
	t.Chdir(t.TempDir())
	check(t, os.Mkdir("parts", 0o755), os.WriteFile("parts/0", nil, 0o644), os.Symlink("0", "parts/1"))
	for copyLinks, want := range map[bool][]string{false: {"parts/0", "parts/1>0"}, true: {"parts/0", "parts/1"}} {
		var left omissions
		if got := packed(t, listOutputs(protocol.Task{Outputs: []string{"parts"}, CopyLinks: copyLinks}, &left), &left); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
