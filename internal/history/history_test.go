package history

import (
	"bytes"
	"compress/gzip"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/pacer-vm/pacer/api"
)

const (
	swfSample = `; UnixStartTime: 1000
; MaxNodes: 4
; MaxProcs: 16 (batch)
1 50 5 10.5 4 2.5 -1 8 60 -1 77 3 1 9 2 -1 -1 -1
2 20 -1 30 -1 -1 -1 2 -1 -1 1 4 1 -1 -1 -1 -1 -1
3 20 0 30 -1 -1 -1 -1 -1 -1 1 4 1 -1 -1 -1 -1 -1
4 60 0 0 1 -1 -1 1 -1 -1 1 4 1 -1 -1 -1 -1 -1
5 60 0 9 1 -1 -1 1 -1 -1 1 -1 1 -1 -1 -1 -1 -1
6 60 0 NaN 1 -1 -1 1 -1 -1 1 1 1 -1 -1 -1 -1 -1
`
	sacctSample = `JobID|JobName|USER|Cluster|Partition|Submit|Start|End|Timelimit|NCPUS|CPUTime|TotalCPU|
7|a|b|ann|c|long|1970-01-01T01:01:00|1970-01-01T01:02:00|1970-01-01T01:03:00|1-02:00:00|4|00:04:00|01:30.5|
7.0|step||c||1970-01-01T01:01:00|1970-01-01T01:02:00|1970-01-01T01:03:00||4|00:04:00|01:30.5|
8_1|"x|bob|c||1970-01-01T01:00:10|1970-01-01T01:00:10|1970-01-01T01:00:30|UNLIMITED|1|00:00:20||
9|x|bob|c||1970-01-01T01:00:10|None|1970-01-01T01:00:30|10:00|1|||
10|x|bob|c||1970-01-01T01:00:10|1970-01-01T01:00:10|Unknown|10:00|1|||
`
	outageSample = `Up;HOST;down
;"a;1";1970-01-01 01:02
1970-01-01T00:01:00Z;b;1970-01-01 01:01:00
1970-01-01 01:01;c;1970-01-01 01:02
`
)

var zone = time.FixedZone("", 3600)

func at(seconds float64) time.Time { return time.UnixMilli(int64(seconds * 1000)).UTC() }

func mustRead(t *testing.T, text string) Log {
	t.Helper()
	log, err := Read(strings.NewReader(text), zone)
	if err != nil {
		t.Fatal(err)
	}
	return log
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

func TestFormats(t *testing.T) {
	for text, want := range map[string]Log{
		swfSample: {Format: "swf", CPUs: 16, Runs: []api.Run{
			{ID: "2", Tenant: "4", CPUs: 2, SubmittedAt: at(1020), EndedAt: at(1050), Wall: 30},
			{ID: "3", Tenant: "4", CPUs: 1, SubmittedAt: at(1020), EndedAt: at(1050), Wall: 30},
			{ID: "1", Tenant: "3", Kind: "9", Queue: "2", CPUs: 4, SubmittedAt: at(1050), EndedAt: at(1065.5), Wall: 10.5, Requested: 60, CPUTime: 10},
		}, Skipped: []Skip{
			{7, "the run time is zero or unknown"}, {8, "the user is unknown"}, {9, `column 4: "NaN" is not a number up to 1e+10`},
		}},
		sacctSample: {Format: "sacct", Runs: []api.Run{
			{ID: "c/8_1", Tenant: "bob", Kind: `"x`, CPUs: 1, SubmittedAt: at(10), EndedAt: at(30), Wall: 20},
			{ID: "c/7", Tenant: "ann", Kind: "a|b", Queue: "long", CPUs: 4, SubmittedAt: at(60), EndedAt: at(180), Wall: 60, Requested: 93600, CPUTime: 90.5},
		}, Skipped: []Skip{{3, "a job step, not a job"}, {5, "the job never started"}, {6, "the job has not ended"}}},
		outageSample: {Format: "outages", Outages: []api.Outage{
			{Host: "b", Down: at(60), Up: at(60)}, {Host: "a;1", Down: at(120)},
		}, Skipped: []Skip{{4, "up is before down"}}},
	} {
		if got := mustRead(t, text); !reflect.DeepEqual(got, want) {
			t.Errorf("got  %+v\nwant %+v", got, want)
		}
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
		for name, saved := range map[string]string{
			"gzip": zipped(text), "BOM": "\uFEFF" + text, "UTF-16": wide, "title": "Our log\n\n" + text,
			"CRLF": strings.ReplaceAll(text, "\n", "\r\n"), "empty rows": strings.ReplaceAll(text, "\n", "\n\n;;\n"),
			"no last newline": strings.TrimSpace(text), "code fence": "```\n" + text + "```\n",
		} {
			if got := mustRead(t, saved); !reflect.DeepEqual(got.Runs, want.Runs) || !reflect.DeepEqual(got.Outages, want.Outages) ||
				len(got.Skipped) != len(want.Skipped) {
				t.Errorf("%s with %s: got %+v", want.Format, name, got)
			}
		}
	}
}

func TestRowsAfterALimitAreSkipped(t *testing.T) {
	for _, text := range []string{sacctSample, outageSample} {
		log, err := ReadUntil(strings.NewReader(text), zone, at(100))
		if err != nil || len(log.Runs)+len(log.Outages) != 1 || log.Skipped[0].Line != 2 || !strings.Contains(log.Skipped[0].Cause, "in the future") {
			t.Errorf("got %+v, %v", log, err)
		}
	}
}

func TestElapsedWinsAndBarsOutsideTheName(t *testing.T) {
	run := mustRead(t, "JobID|JobIDRaw|JobName|User|Submit|Start|End|Elapsed|AllocCPUS|SubmitLine\n"+
		"1_2|3|n|ann|2024-01-01|2024-01-01|2024-01-02|01:00:00|2|a | b\n").Runs[0]
	if run.ID != "3" || run.Kind != "n" || run.Wall != 3600 || run.CPUs != 2 {
		t.Errorf("got %+v", run)
	}
}

func TestRefusals(t *testing.T) {
	const header = "JobID|User|Submit|Start|End|NCPUS"
	swf, outages := zipped(swfSample), zipped(outageSample)
	for _, c := range []struct{ text, want string }{
		{"", "not a known log"},
		{"JobID|User|Submit|Start|NCPUS\n", "lacks End: export with `sacct "},
		{header + "\r1|ann\r", "LF or CRLF"},
		{header + "\n", "no rows"},
		{header + ",,\n", "without splitting it at the bars"},
		{"JobID,User,Submit,Start,NCPUS\n", "lacks End"},
		{header + "\n1|ann|soon|2024-01-01|2024-01-02|1\n", `no usable row (1 skipped): line 2:`},
		{header + "\n1|ann|01/02/2024|2024-03-01|2024-03-02|1\n", `"01/02/2024" could have the day or the month first`},
		{"host,down,up\ra,2024-01-01,\r", "LF or CRLF"},
		{"host,down\n", "lacks up"},
		{"job,user,cost\n1,ann,2\n", "not a known log"},
		{"1,2,0,30" + strings.Repeat(",1", 14), "line 1: holds commas"},
		{"1 2\u00a0000 0 30" + strings.Repeat(" 1", 14), "line 1: a no-break space splits a number"},
		{"host,down,up\n", "no rows"},
		{"host,down,up\na,soon,\n", `no usable row (1 skipped): line 2: column down: "soon"`},
		{"host,down,up\na,13/02/2024,\na,01/02/2024,\n", `line 3: column down: "01/02/2024" could have the day or the month first`},
		{"host,down,up\n\"a,2024-01-01,\nb,2024-01-01,\n", "line 2: extraneous or missing"},
		{outages[:len(outages)-4], "cut short"},
		{swf[:len(swf)-4], "cut short"},
		{strings.Repeat("x", MaxLine+1), "line 1 is longer"},
		{strings.Repeat("\n", MaxRows+1), "more than 2000000 rows"},
	} {
		if _, err := Read(strings.NewReader(c.text), zone); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: got %v, want %q", c.text, err, c.want)
		}
	}
	full := limited{r: strings.NewReader("x"), size: MaxBytes}
	if _, err := full.Read(make([]byte, 1)); err == nil || !strings.Contains(err.Error(), "larger than") {
		t.Errorf("past MaxBytes: got %v", err)
	}
}

func TestTimeSpellings(t *testing.T) {
	want := time.Date(2024, 2, 13, 14, 30, 0, 0, time.UTC)
	for _, s := range []string{
		"2024-02-13T16:30:00+02:00", "2024-02-13T15:30", "2024/2/13 15:30", "13.02.2024 15:30", "13/02/2024 15:30:00",
		"2/13/2024 3:30 pm", "Feb 13, 2024 15:30", "2024-02-13 14:30:00 UTC", "2024-02-13 09:30:00 -0500", "1707834600",
	} {
		if got, err := parseTime(s, zone); err != nil || !got.Equal(want) {
			t.Errorf("%q: got %v, %v", s, got, err)
		}
	}
}

func TestClip(t *testing.T) {
	if got := clip("\xff" + "a" + strings.Repeat("é", 200)); got != "\uFFFDa"+strings.Repeat("é", 125) {
		t.Errorf("got %q", got)
	}
}
