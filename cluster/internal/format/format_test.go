package format

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

var update = flag.Bool("update", false, "rewrite testdata/format4.txt")

// filler gives every field that it reaches a value of its own.
type filler struct{ count int }

func (f *filler) fill(v reflect.Value) {
	f.count++
	switch {
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Date(2030, 1, 1, 0, f.count, 0, 1, time.UTC)))
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			f.fill(field)
		}
		if file, is := v.Addr().Interface().(*api.File); is {
			file.NameBase64 = "" // it is only ever set in JSON
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		f.fill(v.Elem())
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		f.fill(v.Index(0))
	case v.Kind() == reflect.Map:
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		f.fill(key)
		f.fill(value)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(key, value)
	case v.Kind() == reflect.String:
		v.SetString(fmt.Sprint("s", f.count))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(f.count).Convert(v.Type()))
	}
}

// everyOperation returns one of each kind, with every field set.
func everyOperation() (ops []state.Op) {
	for _, k := range kinds {
		op := reflect.New(k.of).Elem()
		new(filler).fill(op)
		ops = append(ops, op.Interface().(state.Op))
	}
	return ops
}

func written(t *testing.T, ops []state.Op) []byte {
	var entry bytes.Buffer
	if err := Write(&entry, Header{Term: 2, StateVersion: 7}, slices.Values(ops)); err != nil {
		t.Fatal(err)
	}
	return entry.Bytes()
}

func read(entry []byte) (ops []state.Op, err error) {
	_, err = Read(bytes.NewReader(entry), func(op state.Op) { ops = append(ops, op) })
	return ops, err
}

func TestEveryFieldOfEveryOperationIsStored(t *testing.T) {
	for _, op := range everyOperation() {
		entry := written(t, []state.Op{op})
		got, err := read(entry)
		if err != nil || !reflect.DeepEqual(got, []state.Op{op}) {
			t.Errorf("%T does not come back as it was (%v) from\n%s", op, err, entry)
		}
	}
}

// Once a format is released its file must not change: a field that is added or renamed needs a new version.
func TestTheFormatIsAsItWas(t *testing.T) {
	const path = "testdata/format4.txt"
	entry := written(t, everyOperation())
	if *update {
		if err := os.WriteFile(path, entry, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil || !bytes.Equal(entry, want) {
		t.Errorf("%s differs (%v) from what is written now:\n%s", path, err, entry)
	}
}

func TestAnEntryThatIsCutShortIsRefused(t *testing.T) {
	entry := bytes.TrimSpace(written(t, everyOperation()))
	for size := range entry {
		if size%53 != 0 && entry[size-1] != '\n' {
			continue
		}
		if _, err := read(entry[:size]); !errors.Is(err, ErrUnreadable) {
			t.Fatalf("its first %d bytes gave %v", size, err)
		}
	}
}

func TestASnapshotThatIsNewerOrDamagedIsRefusedWithTheCause(t *testing.T) {
	for snapshot, cause := range map[string]string{
		``:                                    "it has no version",
		`{"v":2}`:                             "its format is version 2",
		`{"v":5} "end"`:                       "its format is version 5",
		`{"v":4} "teleport" {} "end"`:         `no operation "teleport"`,
		`{"v":4} "host" {"colour":1} "end"`:   `unknown field "colour"`,
		`{"v":4} "host" {"draining":7} "end"`: "draining",
		`{"v":4} "host" {}`:                   "unexpected EOF",
	} {
		_, _, err := ReadSnapshot(strings.NewReader(snapshot))
		if !errors.Is(err, ErrUnreadable) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s gave %v", snapshot, err)
		}
	}
}
