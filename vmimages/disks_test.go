package vmimages

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/pacer-vm/pacer/internal/programs"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

const mebibyte = 1 << 20

func input(name, content string) Input {
	return Input{Name: name, Size: int64(len(content)), Fetch: func(w io.Writer) error {
		_, err := io.WriteString(w, content)
		return err
	}}
}

func debugfs(t *testing.T, disk, request string) string {
	t.Helper()
	out, err := programs.Output(t.Context(), "", "debugfs", "-R", request, disk)
	must(t, err)
	return out
}

// field returns a number that debugfs printed. One with a leading 0 is octal.
func field(t *testing.T, text, name string) int64 {
	t.Helper()
	match := regexp.MustCompile(name + `: +(\d+)`).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("no %s in\n%s", name, text)
	}
	n, err := strconv.ParseInt(match[1], 0, 64)
	must(t, err)
	return n
}

func TestAScratchDiskHoldsTheTaskAndItsInputs(t *testing.T) {
	disk := filepath.Join(t.TempDir(), "scratch")
	task := protocol.Task{Command: []string{"sh", "-c", "echo 'a b' > \"$OUT\"\n"}, Env: []string{"OUT=é"}, Outputs: []string{"é"}}
	contents := map[string]string{"tool": "#!/bin/sh\n", "empty": "", "data/in depth/big": strings.Repeat("0123456789", 100_000)}
	var inputs []Input
	for name, content := range contents {
		in := input(name, content)
		in.Executable = name == "tool"
		inputs = append(inputs, in)
	}
	must(t, MakeScratch(t.Context(), disk, task, inputs, mebibyte))

	var got protocol.Task
	if err := json.Unmarshal([]byte(debugfs(t, disk, "cat "+protocol.TaskFile)), &got); err != nil || !reflect.DeepEqual(got, task) {
		t.Errorf("the task is %+v, %v", got, err)
	}
	for _, in := range inputs {
		path := strconv.Quote(protocol.WorkDir + "/" + in.Name)
		content, mode := debugfs(t, disk, "cat "+path), field(t, debugfs(t, disk, "stat "+path), "Mode")
		if content != contents[in.Name] || (mode&0o100 != 0) != in.Executable {
			t.Errorf("%s has %d of %d bytes, and mode %o", in.Name, len(content), in.Size, mode)
		}
	}
	if _, err := programs.Output(t.Context(), "", "e2fsck", "-fn", disk); err != nil {
		t.Error(err)
	}
	if left, err := os.ReadDir(filepath.Dir(disk)); err != nil || len(left) != 1 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestAScratchDiskHasItsRoomAndTakesLittleOfTheHosts(t *testing.T) {
	for _, room := range []int64{mebibyte, 8192 * mebibyte} {
		disk := filepath.Join(t.TempDir(), "scratch")
		must(t, MakeScratch(t.Context(), disk, protocol.Task{}, []Input{input("data", strings.Repeat("x", 4*mebibyte))}, room))
		stats := debugfs(t, disk, "stats -h")
		if free := field(t, stats, "Free blocks") * field(t, stats, "Block size"); free < room+2*protocol.MaxLog {
			t.Errorf("%d bytes are free, for room of %d and two logs", free, room)
		}
		var stat syscall.Stat_t
		must(t, syscall.Stat(disk, &stat))
		if used := stat.Blocks * 512; used > 32*mebibyte {
			t.Errorf("room of %d takes %d bytes", room, used)
		}
	}
}

func TestAScratchDiskThatIsMadeAgainKeepsNothing(t *testing.T) {
	disk := filepath.Join(t.TempDir(), "scratch")
	must(t, MakeScratch(t.Context(), disk, protocol.Task{}, []Input{input("stale", "x")}, 0))
	put(t, filepath.Join(disk+".d", protocol.WorkDir, "stale-after-a-crash"), nil)
	must(t, MakeScratch(t.Context(), disk, protocol.Task{}, []Input{input("fresh", "x")}, 0))
	if names := debugfs(t, disk, "ls "+protocol.WorkDir); strings.Contains(names, "stale") || !strings.Contains(names, "fresh") {
		t.Errorf("it holds %s", names)
	}
}

func TestAnInputThatCannotBeStagedIsNamedAndLeavesNothing(t *testing.T) {
	errLost := errors.New("it is lost")
	lost := Input{Name: "lost", Fetch: func(io.Writer) error { return errLost }}
	for _, bad := range []Input{lost, input("first", "again"), input("first/below", "x"), input("../../outside", "x"), input("../"+protocol.TaskFile, "{}")} {
		dir := t.TempDir()
		err := MakeScratch(t.Context(), filepath.Join(dir, "scratch"), protocol.Task{}, []Input{input("first", "x"), bad}, 0)
		if err == nil || !strings.Contains(err.Error(), "input "+bad.Name) || errors.Is(err, errLost) != (bad.Name == lost.Name) {
			t.Errorf("%s: %v", bad.Name, err)
		}
		if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
			t.Errorf("%s: left %v, %v", bad.Name, left, err)
		}
	}
}

func TestALinkAmongTheInputsIsNeverFollowed(t *testing.T) {
	link := func(name, target string) Input {
		in := input(name, target)
		in.Link = true
		return in
	}
	disk := filepath.Join(t.TempDir(), "scratch")
	must(t, MakeScratch(t.Context(), disk, protocol.Task{}, []Input{link("here", disk)}, 0))
	if stat := debugfs(t, disk, "stat "+protocol.WorkDir+"/here"); !strings.Contains(stat, "Type: symlink") {
		t.Errorf("it is\n%s", stat)
	}
	for _, below := range []Input{input("up/new", "x"), link("up/new", "x")} {
		if err := MakeScratch(t.Context(), disk, protocol.Task{}, []Input{link("up", ".."), below}, 0); !errors.Is(err, os.ErrExist) {
			t.Errorf("got %v", err)
		}
	}
}

func TestABlankDiskIsWholeMebibytesOfZeros(t *testing.T) {
	disk := put(t, filepath.Join(t.TempDir(), "outbox"), []byte("an earlier guest's"))
	must(t, MakeBlank(disk, mebibyte+1))
	if got, err := os.ReadFile(disk); err != nil || string(got) != string(make([]byte, 2*mebibyte)) {
		t.Errorf("it has %d bytes, starting %.20q: %v", len(got), got, err)
	}
}
