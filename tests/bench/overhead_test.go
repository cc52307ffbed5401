package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/rig"
)

// BenchmarkOverhead measures a real pacer dev, so the server is counted too.
func BenchmarkOverhead(b *testing.B) {
	const guests, window = 20, time.Minute
	costs := calibrate(b, spin)
	dev := rig.NewDev(b).Start()
	h := host{Client: rig.Client(b, dev.ClientFile()), b: b}
	if dev.Libvirtd() == 0 {
		b.Fatal("stop this machine's own libvirtd, so that a private one can be measured alone")
	}
	for i := range guests {
		spec := spin.spec(h, int(pacedCost/costs.unit[spin.name]))
		spec.Deadline, spec.Work, spec.Finish = time.Now().Add(4*time.Minute), pacedCost*overstated, api.FinishAt
		if h.submit(spec) == nil {
			b.Fatalf("job %d was refused", i)
		}
	}
	allRun := func() bool {
		jobs, err := h.Jobs(b.Context())
		check(b, err)
		return !slices.ContainsFunc(jobs, func(j api.Job) bool { return j.State != api.Running })
	}
	rig.Until(b, "every guest runs", allRun)

	pids := []int{dev.PID(), dev.Libvirtd()}
	before := []procfs.ProcStat{stat(b, pids[0]), stat(b, pids[1])}
	time.Sleep(window)
	if !allRun() {
		b.Fatal("a job ended too soon")
	}
	t := table{{"Process", "Share of a core per guest", "Resident memory"}}
	var total float64
	for i, name := range []string{"`pacer dev` (agent and server)", "libvirtd"} {
		after := stat(b, pids[i])
		share := (after.CPUTime() - before[i].CPUTime()) / window.Seconds() / guests
		t.add(name, percent(share, 2), fmt.Sprintf("%d MB", after.ResidentMemory()/1e6))
		total += share
	}
	t.add("Both", percent(total, 2), "")
	publish(b, "overhead", t, 3)
}

func stat(b *testing.B, pid int) procfs.ProcStat {
	process, err := procfs.NewProc(pid)
	check(b, err)
	s, err := process.Stat()
	check(b, err)
	return s
}
