package e2e

import (
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/api"
)

func (t tenant) wantSize(what string, got, least, most api.Bytes) {
	t.Helper()
	if got < least || got > most {
		t.Errorf("%s is %s; want from %s to %s", what, got, least, most)
	}
}

func TestAJobsPeaks(t *testing.T) {
	onOneHost(t, map[string]func(tenant){
		"leave out its inputs and the page cache": func(t tenant) {
			t.write("in", strings.Repeat("x", 64<<20), 0o644)
			job := t.job(1, "run --input in", sh("cat in >/dev/null; dd if=/dev/zero of=/tmp/out bs=1M count=8; exit 1")...)
			t.wantSize("its memory", job.PeakMemory, api.MiB, 60*api.MiB)
			t.wantSize("its disk", job.PeakDisk, 8*api.MiB, 9*api.MiB)
			t.wantText(job.Reason, "it exited with code 1")
		},
		"have memory that was held only for a moment": func(t tenant) {
			job := t.job(0, "run", sh("dd if=/dev/zero of=/dev/null bs=100M count=1; true")...)
			t.wantSize("its memory", job.PeakMemory, 100*api.MiB, 160*api.MiB)
			t.wantSize("its disk", job.PeakDisk, 0, api.MiB)
		},
		"are shown while it runs": func(t tenant) {
			id := t.detach("", sh("dd if=/dev/zero of=/dev/shm/held bs=1M count=70; dd if=/dev/zero of=out bs=1M count=5; sleep 1000")...)
			t.until(id, "shows its peaks", func(j api.Job) bool { return j.PeakMemory >= 70*api.MiB && j.PeakDisk >= 5*api.MiB })
			t.pacer(0, "job cancel "+id)
		},
		"say what to ask for when memory runs out": func(t tenant) {
			job := t.job(137, "run --memory 128M", "dd", "if=/dev/zero", "of=/dev/null", "bs=70M")
			t.wantText(job.Reason, "it ran out of memory with 128 MiB; try --memory 256M")
			t.wantSize("its memory", job.PeakMemory, 32*api.MiB, 128*api.MiB)
		},
		"say what to ask for when scratch space runs out": func(t tenant) {
			const write = "dd if=/dev/zero of=out bs=1M count=30"
			job := t.job(1, "run --scratch 16M", sh(write)...)
			t.wantText(job.Reason, "it filled its 16 MiB of scratch space; try --scratch 32M")
			t.wantSize("its disk", job.PeakDisk, 15*api.MiB, 16*api.MiB)
			t.job(0, "run --scratch 32M", sh(write)...)
		},
		"are no fault in a job that succeeds on a full disk": func(t tenant) {
			job := t.job(0, "run --scratch 4M", sh("cat /dev/zero >out; true")...)
			if job.Reason != "" || job.PeakDisk < 3*api.MiB {
				t.Errorf("%+v", job)
			}
		},
		"come from a host that knows its cores and its speed": func(t tenant) {
			hosts, err := t.client.Hosts(t.Context())
			t.check(err)
			if m := hosts[0].Machine; m.Benchmark <= 0 || m.Cores < 1 || m.Cores > m.CPUs || m.Capacity >= api.Rate(m.Cores) {
				t.Errorf("%+v", m)
			}
		},
	})
}
