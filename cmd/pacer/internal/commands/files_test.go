package commands

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/pacer-vm/pacer/api"
)

func names(t *testing.T, dir string) (all []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	for _, entry := range entries {
		all = append(all, entry.Name())
	}
	return all
}

func TestInputsArriveUnderTheirBaseNames(t *testing.T) {
	_, host := withCluster(t)
	write(t, "far/away/tool", "tool", 0o755)
	write(t, "far/data/deep/a, b", "data/deep/a, b", 0o644)
	write(t, "far/data/empty", "", 0o644)
	start(t, "run --detach --input far/away/tool --input far/data/ -- ./tool").exits(0)

	a := host.Next()
	var got []string
	for _, input := range a.Spec.Inputs {
		var content strings.Builder
		must(t, host.Input(t.Context(), a.Job, input.Blob, &content))
		got = append(got, input.Name+"="+content.String())
		if input.Executable != (input.Name == "tool") {
			t.Errorf("%s is executable: %v", input.Name, input.Executable)
		}
	}
	if want := []string{"tool=tool", "data/deep/a, b=data/deep/a, b", "data/empty="}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestInputsKeepTheirNamesAndLinks(t *testing.T) {
	_, host := withCluster(t)
	write(t, "data/caf\xe9", "latin", 0o644)
	write(t, "data/sub/file", "inside", 0o644)
	write(t, "elsewhere/file", "outside", 0o644)
	absolute, err := filepath.Abs("data/sub/file")
	must(t, err)
	for name, target := range map[string]string{
		"named": "elsewhere/file", "data/absolute": absolute, "data/dangling": "nowhere", "data/dir": "sub", "data/loop": "..",
		"data/out": "../elsewhere", "data/reentrant": "../elsewhere/../data/sub/file", "data/sub/up": "../caf\xe9",
	} {
		must(t, os.Symlink(target, name))
	}
	must(t, os.Mkdir("data/run", 0o755))
	must(t, syscall.Mkfifo("data/run/pipe", 0o644))
	start(t, "run --detach --input data --input named -- true").exits(0).says("input data/run/pipe is left out: it is a fifo")

	a := host.Next()
	var got []string
	for _, input := range a.Spec.Inputs {
		var content strings.Builder
		must(t, host.Input(t.Context(), a.Job, input.Blob, &content))
		got = append(got, input.Name+map[bool]string{false: "=", true: "->"}[input.Link]+content.String())
	}
	want := []string{
		"data/absolute=inside", "data/caf\xe9=latin", "data/dangling->nowhere", "data/dir->sub", "data/loop->..", "data/out/file=outside",
		"data/reentrant=inside", "data/run=", "data/sub/file=inside", "data/sub/up->../caf\xe9", "named=outside",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestARefusedInputIsBlamedForItsOwnFault(t *testing.T) {
	alone(t)
	write(t, "huge", "", 0o644)
	must(t, os.Truncate("huge", int64(65*api.GiB)))
	must(t, os.Symlink("moved", "dangling"))
	fails(t, "run --input huge -- true", `input "huge" takes 65 GiB; the limit is 64 GiB`)
	fails(t, "run --input dangling -- true", "input dangling is a link to moved, which leads to nothing")
	fails(t, "run --input= --output= --cpus 99999999999999999999 -- true", "the path of the input is empty", "--output: the name is empty", "is out of range")
}
