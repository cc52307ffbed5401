package bench

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/simulator"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

// BenchmarkBookedAhead plays the same daily work as schedules, and as jobs that are submitted as their windows open.
func BenchmarkBookedAhead(b *testing.B) {
	const hosts, cpus, days, oneOffCost = 4, 8, 60, api.CPUTime(7200)
	const offered = 1.5 * hosts * cpus
	dailies := simulator.Dailies(1, 200, days, 0.1*hosts*cpus)
	t := table{{"The runs are", "On time", "Refused or skipped", "Late", "Reserved, over used", "One-off work on time, of that offered"}}
	for _, booked := range []bool{true, false} {
		const length = (days + 1) * 24 * time.Hour
		s := simulator.Scenario{Seed: 1, Hosts: hosts, CPUs: cpus, Boot: simulatedBoot, Coarse: true, Quiet: true}
		s.Jobs = simulator.Crowd(1, int(api.Rate(offered).For(length)/oneOffCost), oneOffCost, offered)
		for i := range s.Jobs {
			s.Jobs[i].Tenant = "crowd"
		}
		var runs []simulator.Job
		for _, d := range dailies {
			runs = append(runs, d.Jobs()...)
		}
		if booked {
			s.Schedules = dailies
		} else {
			s.Jobs, runs = append(s.Jobs, runs...), nil
			slices.SortStableFunc(s.Jobs, func(a, b simulator.Job) int { return cmp.Compare(a.Submit, b.Submit) })
		}
		outcomes, _, err := simulator.Run(s)
		check(b, err)
		var all, refused, late int
		var reserved, used, oneOff api.CPUTime
		for i, j := range append(s.Jobs, runs...) {
			o := outcomes[i]
			onTime := o.Took > 0 && o.Took <= j.Deadline
			switch {
			case j.Tenant == "crowd" && onTime:
				oneOff += o.Used
				continue
			case j.Tenant == "crowd":
				continue
			case !o.Accepted:
				refused++
			case !onTime:
				late++
			}
			all, reserved, used = all+1, reserved+o.Reserved, used+o.Used
		}
		t.add(map[bool]string{true: "Booked as schedules", false: "Submitted as their windows open"}[booked], outOf(all-refused-late, all, 2),
			fmt.Sprint(refused), fmt.Sprint(late), fmt.Sprintf("%.2f", reserved/used), percent(float64(oneOff/api.Rate(offered).For(length)), 1))
	}
	publish(b, "booked-ahead", t, 2)
}

// BenchmarkManySchedules asks a real server how long its decisions on one-off jobs take, with no schedules and with many.
func BenchmarkManySchedules(b *testing.B) {
	const hosts, jobs = 500, 7500
	t := table{{"Schedules", "Acceptance, median", "Acceptance, 99th", "Refusal, median", "Refusal, 99th", "Booking one, median"}}
	for _, schedules := range []int{0, 10_000} {
		b.Run(fmt.Sprint(schedules), func(b *testing.B) {
			server := rig.NewServer(b, "--broker", "off").Start()
			playHosts(b, server.JoinToken(), hosts, false)
			client := rig.Client(b, server.ClientFile())
			booking := make([]time.Duration, max(1, schedules))
			hammer(b, schedules, func(_, n int) error {
				answer, err := client.CreateSchedule(b.Context(), api.ScheduleSpec{
					Name: fmt.Sprint("daily", n), Due: fmt.Sprintf("%d %d * * *", n%60, n/60%24), Window: 5 * 3600, Job: api.JobSpec{Command: []string{"model"}, Work: 5400},
				})
				booking[n] = api.Seconds(answer.Took).Duration()
				return accepted(api.Answer{Decision: answer.Decision}, err)
			})
			hammer(b, jobs, func(_, n int) error { return accepted(client.Submit(b.Context(), "", randomJob(n, 1, 0.4))) })
			took := map[bool][]time.Duration{}
			for n := jobs; n < jobs+1500; n++ {
				spec := randomJob(n, 1, 0.4)
				if n%3 == 0 {
					spec = randomJob(n, 16, 0.8)
				}
				answer, err := client.Submit(b.Context(), "", spec)
				check(b, err)
				took[answer.Accepted] = append(took[answer.Accepted], api.Seconds(answer.Took).Duration())
			}
			yes, no := slices.Sorted(slices.Values(took[true])), slices.Sorted(slices.Values(took[false]))
			slices.Sort(booking)
			t.add(fmt.Sprint(schedules), quantile(yes, 0.5), quantile(yes, 0.99), quantile(no, 0.5), quantile(no, 0.99), map[bool]string{true: quantile(booking, 0.5)}[schedules > 0])
		})
	}
	publish(b, "many-schedules", t, 2)
}

// BenchmarkDataSet pushes one large file, runs jobs on it, and pushes it again with twenty stretches of it changed.
func BenchmarkDataSet(b *testing.B) {
	const size, changes, turns = 2 * api.GiB, 20, 11
	dev, dir := rig.NewDev(b).Start(), b.TempDir()
	file, err := os.Create(filepath.Join(dir, "database"))
	check(b, err)
	defer file.Close()
	_, err = io.Copy(file, noise(size))
	check(b, err)
	push := func() (sent api.Bytes, took time.Duration) {
		command, began := exec.CommandContext(b.Context(), rig.Binary(b, "pacer"), "data", "push", "--json", "database", dir), time.Now()
		command.Env = append(os.Environ(), "PACER_CONFIG="+dev.ClientFile())
		printed, err := command.Output()
		var answer struct {
			Sent api.Bytes `json:"sent_bytes"`
		}
		check(b, errors.Join(err, json.Unmarshal(printed, &answer)))
		return answer.Sent, time.Since(began)
	}
	client := rig.Client(b, dev.ClientFile())
	start := func(data ...api.DataMount) time.Duration {
		defer time.Sleep(time.Second) // for the guest to be removed
		answer, err := client.Submit(b.Context(), "", api.JobSpec{Command: []string{"true"}, Data: data})
		check(b, accepted(answer, err))
		job := *answer.Job
		for !job.State.Final() {
			job, err = client.Wait(b.Context(), job.ID, api.MaxWait)
			check(b, err)
		}
		if job.State != api.Succeeded {
			b.Fatal(job.Reason)
		}
		return job.StartedAt.Sub(job.SubmittedAt)
	}

	whole, tookWhole := push()
	mount := api.DataMount{Name: "database"}
	first := start(mount)
	var with, without []time.Duration
	for range turns {
		with, without = append(with, start(mount)), append(without, start())
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for i := range changes {
		_, err := io.CopyN(io.NewOffsetWriter(file, rng.Int64N(int64(size-size/100))), rand.NewChaCha8([32]byte{1, byte(i)}), int64(size/100/changes))
		check(b, err)
	}
	part, tookPart := push()

	t := table{{"", "Takes", "Compared"}}
	t.add("The first push", api.FormatDuration(tookWhole), "sends "+whole.String())
	t.add("A push with 1% changed", api.FormatDuration(tookPart), fmt.Sprintf("sends %s, or %s", part, percent(float64(part)/float64(size), 1)))
	t.add("The start of a job with no inputs", fmt.Sprintf("%.2f s", median(without)), "")
	t.add("That of the first job on the data set", fmt.Sprintf("%.2f s", first.Seconds()), fmt.Sprintf("%.2f times as long", first.Seconds()/median(without)))
	t.add("That of a later one", fmt.Sprintf("%.2f s", median(with)), fmt.Sprintf("%.2f times as long", median(with)/median(without)))
	publish(b, "data-set", t, 5)
}
