// Package recurrence says when a schedule's runs are due. Of Pacer it may import only api.
package recurrence

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // for a server that has no zone files

	"github.com/robfig/cron/v3"

	"github.com/pacer-vm/pacer/api"
)

// Rule is a series of due times.
type Rule struct {
	fields *cron.SpecSchedule // nil for a fixed interval
	zone   *time.Location

	every  time.Duration
	anchor time.Time
}

// Parse reads five cron fields in a zone, which is UTC if it is empty. An interval, as in "@every 90s", counts from the anchor.
func Parse(due, zone string, anchor time.Time) (Rule, error) {
	location, err := time.LoadLocation(zone)
	if err != nil || location == time.Local {
		return Rule{}, fmt.Errorf("%.60q is not a time zone: write one such as Europe/Berlin or UTC, with its capitals", zone)
	}
	words := strings.Fields(strings.ToLower(due))
	if len(words) > 1 && words[0] == "@every" {
		every, err := api.ParseDuration(strings.Join(words[1:], ""))
		if err == nil && (every < api.MinInterval || every > api.MaxHorizon) {
			err = fmt.Errorf("runs must be from %s to a year apart", api.MinInterval)
		}
		return Rule{every: every, anchor: anchor}, err
	}
	if len(words) == 5 {
		words[4] = sundayAsZero(words[4])
	} else if len(words) != 1 || !strings.HasPrefix(words[0], "@") || len(due) > api.MaxNameBytes {
		return Rule{}, fmt.Errorf("%.60q is not when runs are due: %s", due, hint)
	}
	parsed, err := cron.ParseStandard(strings.Join(words, " "))
	if err != nil {
		return Rule{}, fmt.Errorf("%.60q is not when runs are due: %.100s; %s", due, err.Error(), hint)
	}
	r := Rule{fields: parsed.(*cron.SpecSchedule), zone: location}
	if r.After(anchor).IsZero() {
		return Rule{}, fmt.Errorf("%.60q is never due", due)
	}
	return r, nil
}

const hint = `write minute, hour, day, month and weekday, such as "0 6 * * mon-fri", or "@every 90s"`

// sundayAsZero rewrites weekdays that end the week with Sunday, as crontab allows and the library does not.
func sundayAsZero(weekdays string) string {
	parts := strings.Split(strings.ReplaceAll(weekdays, "-sun", "-7"), ",")
	for i, part := range parts {
		if from, isRange := strings.CutSuffix(part, "-7"); isRange {
			parts[i] = from + "-6,0"
		} else if part == "7" {
			parts[i] = "0"
		}
	}
	return strings.Join(parts, ",")
}

// After returns the first due time after t, in UTC. It is zero if there is none in five years.
//
// A time of day that a change of the clock skips is due at that change, and one that it repeats is due only the
// first time. The library alone would skip the one and repeat the other, which is right only for runs in every hour.
func (r Rule) After(t time.Time) time.Time {
	const everyHour = 1<<24 - 1
	switch {
	case r.fields == nil:
		return r.anchor.Add((max(0, t.Sub(r.anchor))/r.every + 1) * r.every).UTC()
	case r.fields.Hour&everyHour == everyHour:
		return r.fields.Next(t.In(r.zone)).UTC()
	}
	for wall := r.fields.Next(wallClock(t.In(r.zone))); !wall.IsZero(); wall = r.fields.Next(wall) {
		if due := r.firstShowing(wall); due.After(t) {
			return due
		}
	}
	return time.Time{}
}

// wallClock returns the time in UTC that reads as t does in its own zone.
func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// firstShowing returns the first moment at which the zone's clocks show a time, or a later one.
func (r Rule) firstShowing(wall time.Time) time.Time {
	for t := wall.Add(-24 * time.Hour).In(r.zone); ; {
		_, change := t.ZoneBounds()
		due := t.Add(max(0, wall.Sub(wallClock(t))))
		if change.IsZero() || due.Before(change) || !change.After(t) {
			return due.UTC()
		}
		t = change
	}
}

// From returns how long after a first due time each of up to n is, that one included. It stops after the first that is more than a year on.
func (r Rule) From(first time.Time, n int) []time.Duration {
	offsets := []time.Duration{0}
	for due := r.After(first); !due.IsZero() && len(offsets) < n; due = r.After(due) {
		offsets = append(offsets, due.Sub(first))
		if due.Sub(first) > api.MaxHorizon {
			break
		}
	}
	return offsets
}

// ShortestGap returns the least time between two of the due times in the year from a first, or among the next 800.
func (r Rule) ShortestGap(first time.Time) time.Duration {
	offsets, gap := r.From(first, 800), api.MaxHorizon
	for i := 1; i < len(offsets); i++ {
		gap = min(gap, offsets[i]-offsets[i-1])
	}
	return gap
}
