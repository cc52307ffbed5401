package dashboard

import (
	"cmp"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/present"
	"github.com/pacer-vm/pacer/cluster/internal/streams"
	"github.com/pacer-vm/pacer/internal/plot"
)

var elapsed = plot.Seconds(func(seconds float64) string {
	if seconds < 0 {
		return "-" + api.Seconds(-seconds).String()
	}
	return api.Seconds(seconds).String()
})

// jobCharts plots progress against the plan, and CPU against the reservation, from the job's submission.
func jobCharts(job api.Job, trace []streams.Sample, now time.Time) []plot.Chart {
	x := func(t time.Time) float64 { return t.Sub(job.SubmittedAt).Seconds() }
	end := *cmp.Or(job.FinishedAt, &now)
	if job.StartedAt != nil {
		trace = append(trace, streams.Sample{At: end, Usage: job.Usage})
	}
	progress, got := plot.Line{Name: "progress"}, plot.Line{Name: "given", Steps: true}
	for i, s := range trace {
		progress.Points = append(progress.Points, plot.Point{X: x(s.At), Y: s.Progress})
		// A rate is taken over several samples, since a heartbeat's CPU time is up to a tick old.
		if next := trace[min(i+4, len(trace)-1)]; next.At.Sub(s.At) > time.Second {
			got.Points = append(got.Points, plot.Point{X: x(s.At), Y: float64(max(0, next.CPUTime-s.CPUTime).Over(next.At.Sub(s.At)))})
		}
	}
	upper := plot.Chart{Title: "Progress", To: x(end), Top: 1, Lines: []plot.Line{progress}, X: elapsed, Y: plot.Percent}
	lower := plot.Chart{Title: "CPUs", Lines: []plot.Line{got}, X: elapsed, Y: plot.Number}
	if job.Deadline != nil {
		start := *cmp.Or(job.StartedAt, &job.SubmittedAt)
		upper.Lines = append(upper.Lines, plot.Line{Name: "plan", Dashed: true, Points: []plot.Point{{X: x(start)}, {X: x(*job.Deadline), Y: 1}}})
		upper.Marks, upper.To = []plot.Mark{{Name: "deadline", X: x(*job.Deadline)}}, max(upper.To, x(*job.Deadline))
	}
	if expected := job.ExpectedFinish; expected != nil && !job.State.Final() {
		upper.Lines = append(upper.Lines, plot.Line{Name: "expected", Dashed: true, Points: []plot.Point{{X: x(end), Y: job.Progress}, {X: x(*expected), Y: 1}}})
		upper.To = max(upper.To, x(*expected))
	}
	if job.Reservation != nil {
		reserved := plot.Line{Name: "reserved", Dashed: true}
		for _, s := range job.Reservation.Steps {
			reserved.Points = append(reserved.Points, plot.Point{X: x(s.From), Y: float64(s.Rate)}, plot.Point{X: x(s.Until), Y: float64(s.Rate)})
		}
		lower.Lines = append(lower.Lines, reserved)
	}
	lower.To, lower.Marks = upper.To, upper.Marks
	return []plot.Chart{upper, lower}
}

// hostCharts plots what is reserved on a host from now on.
func hostCharts(host api.Host, schedule []present.Booked, now time.Time) []plot.Chart {
	length := time.Minute.Seconds()
	if len(schedule) > 0 {
		length = max(length, 1.05*schedule[len(schedule)-1].From.Sub(now).Seconds())
	}
	chart := func(title string, limit float64, value func(present.Booked) float64) plot.Chart {
		reserved := plot.Line{Name: "reserved", Steps: true}
		for _, b := range slices.Concat(schedule, []present.Booked{{From: now.Add(api.CPUTime(length).At(1))}}) {
			reserved.Points = append(reserved.Points, plot.Point{X: b.From.Sub(now).Seconds(), Y: value(b)})
		}
		forSale := plot.Line{Name: "for sale", Dashed: true, Points: []plot.Point{{Y: limit}, {X: length, Y: limit}}}
		return plot.Chart{Title: title, To: length, Lines: []plot.Line{reserved, forSale}, X: elapsed, Y: plot.Number}
	}
	gib := func(b api.Bytes) float64 { return float64(b) / float64(api.GiB) }
	return []plot.Chart{
		chart("CPUs, from now", float64(host.ForSale), func(b present.Booked) float64 { return float64(b.CPU) }),
		chart("Memory in GiB, from now", gib(host.Memory), func(b present.Booked) float64 { return gib(b.Memory) }),
	}
}

// scheduleCharts plots the margins and the cost of the runs that have ended, by when they were due.
func scheduleCharts(runs []api.ScheduledRun) []plot.Chart {
	runs = slices.DeleteFunc(slices.Clone(runs), func(r api.ScheduledRun) bool { return r.FinishedAt == nil })
	if len(runs) == 0 {
		return nil
	}
	first, last := runs[0].Due, runs[len(runs)-1].Due
	margin, used, reserved := plot.Line{Name: "early, or below 0 late", Dots: true}, plot.Line{Name: "used", Dots: true}, plot.Line{Name: "reserved", Dashed: true}
	for _, run := range runs {
		x := run.Due.Sub(last).Seconds()
		if run.State == api.Succeeded {
			margin.Points = append(margin.Points, plot.Point{X: x, Y: run.Margin().Seconds()})
		}
		used.Points = append(used.Points, plot.Point{X: x, Y: float64(run.CPUTime)})
		reserved.Points = append(reserved.Points, plot.Point{X: x, Y: float64(run.Reserved)})
	}
	before := plot.Seconds(func(seconds float64) string {
		if seconds == 0 {
			return "latest"
		}
		return elapsed.Label(seconds)
	})
	from := min(-1, first.Sub(last).Seconds())
	return []plot.Chart{
		{Title: "Margin of each run", From: from, Lines: []plot.Line{margin}, X: before, Y: elapsed},
		{Title: "CPU time of each run", From: from, Lines: []plot.Line{used, reserved}, X: before, Y: elapsed},
	}
}
