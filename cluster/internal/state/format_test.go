package state

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

// The files in testdata stand for data directories that people already have.
// If a change fails these tests, keep the files: give the format a new version,
// and go on reading this one.
func fixture(t *testing.T, version int, name string) string {
	t.Helper()
	text, err := os.ReadFile(fmt.Sprintf("testdata/v%d/%s", version, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// rewritten is a stored line as it would be written today.
func rewritten(text string) string {
	text = regexp.MustCompile(`("state":"failed".*"on_time":)true`).ReplaceAllString(text, "${1}false")
	return regexp.MustCompile(`^\{"v":\d+`).ReplaceAllString(text, fmt.Sprintf(`{"v":%d`, Version))
}

func TestEachVersionsLogAddsUpToItsSnapshotFromAnySnapshotOnTheWay(t *testing.T) {
	for version := 1; version <= Version; version++ {
		addsUp(t, strings.Split(strings.TrimSpace(fixture(t, version, "log.jsonl")), "\n"), rewritten(fixture(t, version, "snapshot.jsonl")))
	}
}

func addsUp(t *testing.T, log []string, want string) {
	for restoreAt := range len(log) + 1 {
		s := New()
		for i, entry := range log {
			if i == restoreAt {
				s = restored(t, saved(t, s.View()))
			}
			if err := s.Apply(uint64(i+1), []byte(entry)); err != nil {
				t.Fatalf("entry %d: %v", i+1, err)
			}
		}
		// A removal is noted since format 4, and an earlier one's is worked out.
		if got := regexp.MustCompile(`(?m)^\{"removal".*\n`).ReplaceAllString(saved(t, s.View()), ""); got != want {
			t.Fatalf("restored after %d entries, it adds up to\n%s\nwant\n%s", restoreAt, got, want)
		}
	}
}

func TestTheLogsHaveEveryKindOfCommandAndLoseNothingInReading(t *testing.T) {
	seen := map[string]bool{}
	var all string
	for version := 1; version <= Version; version++ {
		all += fixture(t, version, "log.jsonl")
	}
	for entry := range strings.Lines(all) {
		cmd, err := decode([]byte(entry))
		if err != nil {
			t.Fatal(err)
		}
		if again, err := cmd.Encode(); string(again)+"\n" != rewritten(entry) {
			t.Errorf("read\n%swrote (error: %v)\n%s", entry, err, again)
		}
		for field, value := range reflect.ValueOf(cmd.Command).Fields() {
			seen[field.Name] = seen[field.Name] || !value.IsZero()
		}
	}
	for field := range reflect.TypeFor[Command]().Fields() {
		if !seen[field.Name] {
			t.Errorf("no entry has %s", field.Name)
		}
	}
}

func restored(t *testing.T, snapshot string) *State {
	t.Helper()
	s := New()
	if err := s.Restore(strings.NewReader(snapshot)); err != nil {
		t.Fatal(err)
	}
	return s
}

func TestASnapshotReplacesTheStateAndSavesAsTheSameBytes(t *testing.T) {
	r, want := newReplay(t), fixture(t, 1, "snapshot.jsonl")
	r.submit("forgotten", 1)
	if err := r.Restore(strings.NewReader(want)); err != nil {
		t.Fatal(err)
	}
	if got := saved(t, r.View()); got != rewritten(want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestVersion1JobsAreStillFoundByKeyAndSignature(t *testing.T) {
	view := restored(t, fixture(t, 1, "snapshot.jsonl")).View()
	job, found := view.JobByKey("ann", "monday")
	if !found {
		t.Fatal("the key finds no job")
	}
	if runs := view.History(Signature(job.Tenant, job.Spec, nil)).Runs; len(runs) != 1 {
		t.Errorf("the same job, submitted today, would find the runs %v", runs)
	}
}

// refuses checks that read fails as unreadable, says why, and changes nothing.
func refuses(t *testing.T, r *replay, why string, read func() error) {
	t.Helper()
	before := saved(t, r.View())
	if err := read(); !errors.Is(err, ErrUnreadable) || !strings.Contains(err.Error(), why) {
		t.Fatalf("got %v, want it unreadable for %q", err, why)
	}
	if after := saved(t, r.View()); after != before {
		t.Fatalf("the state became\n%s", after)
	}
}

func TestATruncatedSnapshotIsRefused(t *testing.T) {
	r, whole := newReplay(t), strings.TrimSpace(fixture(t, 1, "snapshot.jsonl"))
	r.submit("kept", 1)
	start := 0
	for line := range strings.Lines(whole) {
		for _, size := range []int{start, start + len(line)/2, start + len(line) - 1} {
			refuses(t, r, "unexpected EOF", func() error { return r.Restore(strings.NewReader(whole[:size])) })
		}
		start += len(line)
	}
}

var newer = fmt.Sprintf(`{"v":%d`, Version+1)

func TestANewerOrDamagedSnapshotIsRefused(t *testing.T) {
	whole := fixture(t, 1, "snapshot.jsonl")
	_, headless, _ := strings.Cut(whole, "\n")
	for name, c := range map[string]struct{ snapshot, why string }{
		"newer":             {newer + "}\n" + headless, fmt.Sprint("version ", Version+1)},
		"newer, new header": {newer + `,"cluster":"x"}` + "\n" + headless, fmt.Sprint("version ", Version+1)},
		"unknown record":    {strings.Replace(whole, `{"host":`, `{"lease":`, 1), "lease"},
		"unknown field":     {strings.Replace(whole, `"plans":`, `"haunted":true,"plans":`, 1), "haunted"},
		"no version":        {headless, "no version"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReplay(t)
			refuses(t, r, c.why, func() error { return r.Restore(strings.NewReader(c.snapshot)) })
		})
	}
}

func TestANewerOrDamagedCommandIsRefused(t *testing.T) {
	const stop = `"stop":{"job":"a","state":"cancelled"}`
	for name, c := range map[string]struct{ command, why string }{
		"newer":           {newer + "," + stop + "}", fmt.Sprint("version ", Version+1)},
		"newer, new kind": {newer + `,"drain":{}}`, fmt.Sprint("version ", Version+1)},
		"unknown kind":    {`{"v":1,` + stop + `,"drain":{}}`, "drain"},
		"truncated":       {`{"v":1,` + stop, "unexpected EOF"},
		"no version":      {"{" + stop + "}", "no version"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newReplay(t)
			r.submit("a", 1)
			refuses(t, r, c.why, func() error { return r.Apply(r.index+1, []byte(c.command)) })
		})
	}
}
