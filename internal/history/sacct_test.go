package history

import (
	"encoding/csv"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/api"
)

// sacctTable returns a header and three jobs, of which the second has the given texts.
func sacctTable(header string, texts map[string]string) [][]string {
	table := [][]string{strings.Split(header, "|")}
	for id := range 3 {
		job := map[string]string{
			"JobID": fmt.Sprint(id + 1), "JobName": "plain", "User": "ann", "Partition": "long", "NCPUS": "4", "Elapsed": "00:01:00",
			"Submit": "1970-01-01T01:01:00", "End": "1970-01-01T01:03:00",
		}
		var row []string
		for _, name := range table[0] {
			if text, ok := texts[name]; ok && id == 1 {
				job[name] = text
			}
			row = append(row, job[name])
		}
		table = append(table, row)
	}
	return table
}

// asSacct prints a table as sacct does, with no quotes.
func asSacct(table [][]string) string {
	var text strings.Builder
	for _, row := range table {
		text.WriteString(strings.Join(row, "|") + "\n")
	}
	return text.String()
}

func asCSV(table [][]string, separator rune) string {
	var text strings.Builder
	w := csv.NewWriter(&text)
	w.Comma = separator
	_ = w.WriteAll(table)
	return text.String()
}

// inSpreadsheet splits text at every bar and line break, and pads the rows to one length.
func inSpreadsheet(text string) (table [][]string) {
	width := 0
	for line := range strings.Lines(text) {
		row := strings.Split(strings.TrimSuffix(line, "\n"), "|")
		table = append(table, row)
		width = max(width, len(row))
	}
	for i, row := range table {
		table[i] = append(row, make([]string, width-len(row))...)
	}
	return table
}

func TestSacctTextMayHoldBarsAndLineBreaks(t *testing.T) {
	for _, header := range []string{
		"JobID|User|Partition|Submit|End|Elapsed|NCPUS|JobName",
		"JobID|User|Partition|Submit|End|Elapsed|NCPUS|JobName|",
		"JobID|JobName|User|Partition|Submit|End|Elapsed|NCPUS",
		"JobName|JobID|User|Partition|Submit|End|Elapsed|NCPUS",
		"JobID|JobName|User|Partition|Submit|End|Elapsed|NCPUS|SubmitLine",
		"JobID|AdminComment|Submit|JobName|Partition|User|End|Elapsed|NCPUS|SubmitLine",
	} {
		for _, name := range []string{"fit|2", "a|b|c", "fit\nmodel", "a\nb\nc", "a|b\nc", `say "a, b; c"`} {
			table := sacctTable(header, map[string]string{"JobName": name, "SubmitLine": "sbatch --wrap 'a | b\nc'", "AdminComment": "x|y"})
			var want []api.Run
			for i, kind := range []string{"plain", name, "plain"} {
				want = append(want, api.Run{ID: fmt.Sprint(i + 1), Tenant: "ann", Kind: kind, Queue: "long", CPUs: 4, SubmittedAt: at(60), EndedAt: at(180), Wall: 60})
			}
			for _, text := range []string{
				asSacct(table), asCSV(table, ','), asCSV(table, ';'), asCSV(table, '\t'), asCSV(table, '|'),
				asCSV(inSpreadsheet(asSacct(table)), ','),
			} {
				if got := mustRead(t, text); !reflect.DeepEqual(got.Runs, want) || len(got.Skipped) > 0 {
					t.Errorf("%sgot %+v", text, got)
				}
			}
		}
	}
}

func TestSacctRowsThatCannotBeToldNameTheCause(t *testing.T) {
	const plain = "JobID|User|Partition|Submit|End|Elapsed|NCPUS|JobName"
	for _, c := range []struct{ header, column, text, want string }{
		{"JobID|JobName|User|Partition|Comment|Submit|End|Elapsed|NCPUS", "JobName", "fit|2", "more than one way"},
		{"JobID|JobName|User|Partition|Comment|Submit|End|Elapsed|NCPUS", "Comment", "a|b", "more than one way"},
		{plain, "Partition", "a|b", "has 9 columns, but the header has 8: a field holds a separator"},
		{plain, "JobName", strings.Repeat("|", maxSurplus+1), "a field holds a separator"},
		{plain, "End", "soon", `column End: "soon"`},
		{plain, "End", "45335.25", "a spreadsheet's count of days"},
		{plain, "JobID", "#N/A", `"#N/A" is not a job ID`},
		{plain, "JobID", "1.63E+05", "may have been rounded"},
		{plain, "NCPUS", "12.000", "could be 12 or 12000"},
	} {
		got := mustRead(t, asSacct(sacctTable(c.header, map[string]string{c.column: c.text})))
		if len(got.Runs) != 2 || got.Runs[0].Kind != "plain" || len(got.Skipped) != 1 || got.Skipped[0].Line != 3 || !strings.Contains(got.Skipped[0].Cause, c.want) {
			t.Errorf("%s of %q: got %+v, want %q", c.column, c.text, got, c.want)
		}
	}
}

func TestASacctRowThatIsCutShortCostsNoOther(t *testing.T) {
	for _, header := range []string{"JobID|JobName|User|Submit|End|Elapsed|NCPUS", "JobID|User|Submit|End|Elapsed|NCPUS|JobName"} {
		table := sacctTable(header, nil)
		table[2] = table[2][:3]
		for _, text := range []string{asSacct(table), asCSV(inSpreadsheet(asSacct(table)), ',')} {
			got := mustRead(t, text)
			want := []Skip{{3, "has 3 of the 7 columns: the row is cut short, or a field holds a line break"}}
			if len(got.Runs) != 2 || len(got.Joined) > 0 || !slices.Equal(got.Skipped, want) {
				t.Errorf("%sgot %+v", text, got)
			}
		}
	}
}

func TestSacctNumbersFromASpreadsheet(t *testing.T) {
	const times = `"2024-01-01";"2024-01-02"`
	got := mustRead(t, `"Job ID";"User";"NCPUS";"elapsed_raw";"TotalCPU";"Submit";"End"`+"\n"+strings.Join([]string{
		"163485.0;ann;1200.0;3600.0;01:30,5;", "163485.0;;1;1;;", "163485.batch;;1;1;;",
		"163,486;ann;1,200;3,600;01:30.5;",
		"1.63487E+05;ann;1\u00a0200;3.600;01:30.5;",
		"163488;ann;1200;3600;01:30.5;", "163488;;1;1;;", "163488.0;ann;1;1;;", "",
	}, times+"\n"))
	for i, run := range got.Runs {
		if run.ID != fmt.Sprint(163485+i) || run.CPUs != 1200 || run.Wall != 3600 || run.CPUTime != 90.5 {
			t.Errorf("got %+v", run)
		}
	}
	const step = "a job step, not a job"
	if len(got.Runs) != 4 || !slices.Equal(got.Skipped, []Skip{{3, step}, {4, step}, {8, step}, {9, step}}) {
		t.Errorf("got %+v", got)
	}
}
