package guest

import (
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func feed(t *testing.T, w io.Writer, text string) {
	t.Helper()
	if _, err := io.Copy(w, iotest.OneByteReader(strings.NewReader(text))); err != nil {
		t.Fatal(err)
	}
}

func TestReportsAsPeopleWriteThem(t *testing.T) {
	var got []float64
	var complaints strings.Builder
	w := reportReader(func(f float64) { got = append(got, f) }, &complaints, nil)
	feed(t, w, "1/10\n\n 2 / 10 \r\nhalf\n3/0\n-1/5\nNaN/1\ninf/inf\n"+strings.Repeat("x", 1<<14)+"\n0.5/1\n12/10\n9/")
	if want := []float64{0.1, 0.2, 0.5, 1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if text := complaints.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, `"half"`) {
		t.Errorf("complained %q", text)
	}
}

func TestPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern, output string
		want            []float64
	}{
		{`([\d.]+)%`, "starting\n 12.5%\r 50%\r10% then 75%\n", []float64{0.125, 0.5, 0.75}},
		{`step (\d+) of (\d+)`, "step 1 of 4\nstep 1 of 0\nstep 4 of 4\n", []float64{0.25, 1}},
	} {
		var got []float64
		feed(t, patternReader(regexp.MustCompile(c.pattern), func(f float64) { got = append(got, f) }), c.output)
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", c.pattern, got, c.want)
		}
	}
}

func TestTheOffsetIsThatOfTheDescriptorBeingRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "input")
	if err := os.WriteFile(path, make([]byte, 100), 0o600); err != nil {
		t.Fatal(err)
	}
	open := func() *os.File {
		file, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { file.Close() })
		return file
	}
	reader, idle := open(), open()
	info, err := idle.Stat()
	if err != nil {
		t.Fatal(err)
	}
	finder := offsetFinder{input: info}
	for _, want := range []int64{0, 30, 60} {
		if _, err := reader.Seek(want, io.SeekStart); err != nil {
			t.Fatal(err)
		}
		if got, ok := finder.offset(); got != want || !ok {
			t.Errorf("got %d, %v, want %d", got, ok, want)
		}
	}
}
