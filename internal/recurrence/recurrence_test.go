package recurrence

import (
	"strings"
	"testing"
	"time"
)

func parseTime(t *testing.T, text string) time.Time {
	parsed, err := time.Parse("2006-01-02 15:04Z07", text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestDueTimes(t *testing.T) {
	for name, c := range map[string]struct {
		due, zone string
		times     []string // the first is the time before them
	}{
		"weekdays keep their hour when the clock changes": {"0 6 * * MON-FRI", "Europe/Berlin", []string{"2027-03-25 07:00+01", "2027-03-26 06:00+01", "2027-03-29 06:00+02"}},
		"a time that is skipped is due at the change":     {"30 2 * * *", "Europe/Berlin", []string{"2027-03-27 02:30+01", "2027-03-28 03:00+02", "2027-03-29 02:30+02"}},
		"two that are skipped are due once":               {"0,30 2 * * *", "America/New_York", []string{"2027-03-13 12:00-05", "2027-03-14 03:00-04", "2027-03-15 02:00-04"}},
		"a time that is repeated is due the first time":   {"30 2 * * *", "Europe/Berlin", []string{"2027-10-30 02:30+02", "2027-10-31 02:30+02", "2027-11-01 02:30+01"}},
		"it is not due again in the repeated hour":        {"30 1 * * *", "America/New_York", []string{"2027-11-07 01:10-05", "2027-11-08 01:30-05"}},
		"an hourly run is due in both of those hours":     {"30 * * * *", "Europe/Berlin", []string{"2027-10-31 01:30+02", "2027-10-31 02:30+02", "2027-10-31 02:30+01", "2027-10-31 03:30+01"}},
		"a midnight that is skipped":                      {"0 0 * * *", "America/Havana", []string{"2027-03-13 00:00-05", "2027-03-14 01:00-04", "2027-03-15 00:00-04"}},
		"far ahead, where zones go by rule":               {"0 6 * * *", "Europe/Berlin", []string{"2040-12-30 06:00+01", "2040-12-31 06:00+01", "2041-01-01 06:00+01"}},
		"Sunday as 7":                                     {" 0 6\t* * 6-7", "", []string{"2027-01-01 00:00Z", "2027-01-02 06:00Z", "2027-01-03 06:00Z", "2027-01-09 06:00Z"}},
		"a name for the fields":                           {"@Daily", "Asia/Tokyo", []string{"2027-01-01 12:00+09", "2027-01-02 00:00+09"}},
		"an interval counts from its anchor":              {"@every 1h 30m", "", []string{"2027-01-01 00:07Z", "2027-01-01 01:37Z", "2027-01-01 03:07Z"}},
	} {
		t.Run(name, func(t *testing.T) {
			at := parseTime(t, c.times[0])
			rule, err := Parse(c.due, c.zone, at)
			if err != nil {
				t.Fatal(err)
			}
			for _, want := range c.times[1:] {
				at = rule.After(at)
				if !at.Equal(parseTime(t, want)) {
					t.Fatalf("got %s, want %s", at, want)
				}
			}
		})
	}
}

func TestAFaultIsNamed(t *testing.T) {
	for c, want := range map[[2]string]string{
		{"06:00"}:                    "write minute, hour",
		{"0 0 6 * * *"}:              "write minute, hour",
		{"0 25 * * *"}:               "above maximum",
		{"TZ=UTC"}:                   "write minute, hour",
		{"@every"}:                   "write minute, hour",
		{"@every 2s"}:                "from 10s",
		{"@every day"}:               "not a duration",
		{"0 6 30 2 *"}:               "never due",
		{"0 6 * * *", "Berlin"}:      "not a time zone",
		{"0 6 * * *", "Local"}:       "not a time zone",
		{"0 6 * * *", "../../hosts"}: "not a time zone",
	} {
		if _, err := Parse(c[0], c[1], time.Unix(1e9, 0)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", c, err, want)
		}
	}
}

func TestTheShortestGapIsThatOfTheShortDay(t *testing.T) {
	first := parseTime(t, "2027-06-01 06:00+02")
	rule, err := Parse("0 6 * * *", "Europe/Berlin", first)
	if gap := rule.ShortestGap(first); err != nil || gap != 23*time.Hour {
		t.Errorf("got %s, %v", gap, err)
	}
}
