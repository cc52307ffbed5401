package history

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var errAmbiguous = errors.New("could have the day or the month first: write dates as YYYY-MM-DD")

var (
	dateLayouts = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2.1.2006", "2/1/2006", "1/2/2006", "2-1-2006", "1-2-2006",
		"2 Jan 2006", "2-Jan-2006", "2 January 2006", "Jan 2 2006", "January 2 2006",
	}
	clockLayouts = []string{" 15:04:05", " 15:04", " 3:04:05 PM", " 3:04 PM"}
	// No names such as CST: each stands for several zones.
	zoneLayouts = []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700"}

	// With dots the day always comes first, so those are not in doubt.
	yearLast = regexp.MustCompile(`^(\d\d?)[/-](\d\d?)[/-](\d\d|\d{4})\b`)
	spelling = regexp.MustCompile(`^(.+?)(?:[ T](\d\d?:\d\d.*))?$`)
	span     = regexp.MustCompile(`^(?:(?:(\d{1,5})-)?(\d{1,6}):)?(\d\d?):(\d\d(?:[.,]\d+)?)$`)
	dayCount = regexp.MustCompile(`^\d{5}(?:[.,]\d+)?$`)
)

// parseTime reads any spelling that can mean only one time, and returns it in UTC.
func parseTime(s string, zone *time.Location) (time.Time, error) {
	t, err := spelledTime(s, zone)
	t = t.UTC()
	if err == nil && (t.Year() < 1970 || t.Year() > 9999) {
		err = errors.New("is not in the years 1970 to 9999")
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("%.40q %w", s, err)
	}
	return t, nil
}

var errTime = errors.New("is not a time: write it as 2024-01-31 15:04:05")

func spelledTime(s string, zone *time.Location) (time.Time, error) {
	for _, layout := range [...]string{"2006-01-02T15:04:05", time.RFC3339, time.DateTime} {
		if t, err := time.ParseInLocation(layout, s, zone); err == nil {
			return t, nil
		}
	}
	// Fewer digits could be a date, or a spreadsheet's count of days.
	if n, err := strconv.ParseInt(s, 10, 64); err == nil && len(s) == 10 {
		return time.Unix(n, 0), nil
	}
	if dayCount.MatchString(s) {
		return time.Time{}, errors.New("looks like a spreadsheet's count of days: format the column as 2024-01-31 15:04:05")
	}
	s = strings.Join(strings.Fields(strings.ToUpper(strings.ReplaceAll(s, ", ", " "))), " ")
	if m := yearLast.FindStringSubmatch(s); m != nil {
		a, _ := strconv.Atoi(m[1])
		b, _ := strconv.Atoi(m[2])
		if a != b && a <= 12 && b <= 12 {
			return time.Time{}, errAmbiguous
		}
	}
	for _, name := range [...]string{" UTC", " GMT"} {
		if rest, ok := strings.CutSuffix(s, name); ok {
			s, zone = rest, time.UTC
		}
	}
	m := spelling.FindStringSubmatch(s)
	if m == nil {
		return time.Time{}, errTime
	}
	for _, date := range dateLayouts {
		day, err := time.ParseInLocation(date, m[1], zone)
		if err != nil {
			continue
		}
		if m[2] == "" {
			return day, nil
		}
		for _, clock := range clockLayouts {
			for _, offset := range zoneLayouts {
				if t, err := time.ParseInLocation(date+clock+offset, m[1]+" "+m[2], zone); err == nil {
					return t, nil
				}
			}
		}
	}
	return time.Time{}, errTime
}

// parseSpan returns the seconds in Slurm's [[days-]hours:]minutes:seconds, or
// in a bare number of units that are each so many seconds.
func parseSpan(s string, unit float64) (float64, error) {
	m := span.FindStringSubmatch(s)
	if m == nil {
		digits, err := plainNumber(s)
		if err != nil {
			return 0, err
		}
		n, err := strconv.ParseUint(digits, 10, 32)
		if err != nil {
			return 0, fmt.Errorf("%.40q is not a duration such as 1-02:03:04", s)
		}
		return float64(n) * unit, nil
	}
	var seconds float64
	for i, size := range [...]float64{86400, 3600, 60, 1} {
		n, _ := strconv.ParseFloat(strings.Replace(m[i+1], ",", ".", 1), 64) // an absent part is 0
		seconds += n * size
	}
	return seconds, nil
}
