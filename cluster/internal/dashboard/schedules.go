package dashboard

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/present"
	"github.com/pacer-vm/pacer/internal/plot"
)

func (d Dashboard) schedules(ctx context.Context, r *http.Request) (view, error) {
	p := pagingOf(r)
	all := slices.DeleteFunc(d.Leader.Present(ctx).Schedules(), func(s api.Schedule) bool {
		return !strings.Contains(strings.ToLower(s.Name+" "+s.Tenant), strings.ToLower(p.Text))
	})
	trouble := func(s api.Schedule) int {
		return slices.Index([]api.ScheduleState{api.Unbooked, api.Booked, api.Paused}, s.State)
	}
	slices.SortStableFunc(all, func(a, b api.Schedule) int { return trouble(a) - trouble(b) })
	return view{"schedules", "Schedules", struct {
		Schedules []api.Schedule
		Paging    paging
	}{all[min(p.Offset, len(all)):min(p.Offset+rows, len(all))], p.of(len(all))}}, nil
}

func (d Dashboard) schedule(ctx context.Context, r *http.Request) (view, error) {
	shown := d.Leader.Present(ctx)
	s, err := shown.ScheduleNamed(api.ScheduleName{Tenant: r.PathValue("tenant"), Name: r.PathValue("name")})
	if err != nil {
		return view{}, err
	}
	charts := scheduleCharts(s.Runs)
	slices.Reverse(s.Runs)
	return view{"schedule", s.Name, struct {
		api.Schedule
		hostNames
		Charts []plot.Chart
		Title  string // of its job
	}{s, hostNames{shown}, charts, api.Job{Spec: s.Job}.FullTitle()}}, nil
}

// calendarHour is a cell of the calendar. Its shade is from 0, for nothing booked, to 4.
type calendarHour struct {
	Label string
	Free  string // empty for an hour that has passed, or that a change of the clock skips
	Shade int
	Own   bool
}

// calendar shows the coming week by the hour, in the zone that the page's script has named.
func (d Dashboard) calendar(ctx context.Context, r *http.Request) (view, error) {
	const days = 8 // today is mostly over
	shown, zone := d.Leader.Present(ctx), time.UTC
	if named, err := time.LoadLocation(r.FormValue("tz")); err == nil {
		zone = named
	}
	now := shown.Now.In(zone)
	midnight := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, zone)
	hours, forSale := shown.Calendar(midnight, days*24+1)

	var names [days]string
	for day := range names {
		names[day] = midnight.AddDate(0, 0, day).Format("Mon 2")
	}
	var cells [24][days]calendarHour
	for _, hour := range hours {
		local := hour.From.In(zone)
		if day := slices.Index(names[:], local.Format("Mon 2")); day >= 0 && now.Before(local.Add(time.Hour)) {
			cells[local.Hour()][day] = cellOf(hour, local, forSale, shown.Caller.SeesAll())
		}
	}
	return view{"calendar", "Calendar", struct {
		Zone    string
		ForSale api.Rate
		Days    [days]string
		Hours   [24][days]calendarHour
	}{zone.String(), forSale, names, cells}}, nil
}

func cellOf(hour present.Hour, local time.Time, forSale api.Rate, seesAll bool) calendarHour {
	free, decimals := max(0, forSale-hour.All), 1
	if forSale >= 100 {
		decimals = 0
	}
	cell := calendarHour{
		Label: fmt.Sprintf("%s: %s booked, %s free", local.Format("Mon 15:04"), hour.All, free),
		Free:  fmt.Sprintf("%.*f", decimals, float64(free)), Own: hour.Own > 0 && !seesAll,
	}
	if hour.All > 0 {
		cell.Shade = int(math.Ceil(4 * min(1, float64(hour.All/forSale))))
	}
	if cell.Own {
		cell.Label += fmt.Sprintf("; yours: %s", hour.Own)
	}
	return cell
}
