package bench

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/tests/internal/rig"
	"github.com/pacer-vm/pacer/vmimages"
)

func noise(size api.Bytes) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), int64(size)) }

// BenchmarkImageStart takes turns between a job with a cached image and one with none.
func BenchmarkImageStart(b *testing.B) {
	const turns = 11
	path, err := vmimages.FindBusybox()
	check(b, err)
	busybox, err := os.ReadFile(path)
	check(b, err)
	file, err := os.Create(filepath.Join(b.TempDir(), "root.tar"))
	check(b, err)
	archive := tar.NewWriter(file)
	check(b, archive.WriteHeader(&tar.Header{Name: "bin/true", Mode: 0o755, Size: int64(len(busybox))}))
	_, err = archive.Write(busybox)
	check(b, errors.Join(err, archive.WriteHeader(&tar.Header{Name: "data", Size: int64(api.GiB)})))
	_, err = io.Copy(archive, noise(api.GiB))
	check(b, errors.Join(err, archive.Close(), file.Close()))

	h := startHost(b, pacer, "")
	h.importImage("large", file.Name())
	start := func(image string) time.Duration {
		defer time.Sleep(time.Second) // for the guest to be removed
		submitted := time.Now()
		return h.await(h.submit(api.JobSpec{Image: image, Command: []string{"true"}})).StartedAt.Sub(submitted)
	}
	first := start("large")
	var with, without []time.Duration
	for range turns {
		with, without = append(with, start("large")), append(without, start(""))
	}
	t := table{{"Start", "Time", "Added"}, {"No image", fmt.Sprintf("%.2f s", median(without)), ""}}
	t.add("A cached image of 1 GiB", fmt.Sprintf("%.2f s", median(with)), fmt.Sprintf("%.2f s", median(with)-median(without)))
	t.add("The same, fetched over loopback", fmt.Sprintf("%.2f s", first.Seconds()), fmt.Sprintf("%.2f s", first.Seconds()-median(without)))
	publish(b, "image-start", t, 3)
}

// peakMemory is 0 for a process that has ended, and has not been waited for.
func peakMemory(b *testing.B, pid int) uint64 {
	process, err := procfs.NewProc(pid)
	check(b, err)
	status, err := process.NewStatus()
	check(b, err)
	return status.VmHWM
}

// BenchmarkLargeFile sends a file through a guest and back.
func BenchmarkLargeFile(b *testing.B) {
	dev, dir := rig.NewDev(b).Start(), b.TempDir()
	file, err := os.Create(filepath.Join(dir, "in"))
	check(b, err)
	sent, err := api.CopyBlob(file, noise(2*api.GiB+api.MiB))
	check(b, errors.Join(err, file.Close()))

	run := exec.CommandContext(b.Context(), rig.Binary(b, "pacer"), "run", "--input", "in", "--output", "out", "--", "mv", "in", "out")
	run.Dir, run.Env, run.Stderr = dir, append(os.Environ(), "PACER_CONFIG="+dev.ClientFile()), os.Stderr
	// The peak that wait(2) gives includes this process's own, from before the exec.
	check(b, run.Start())
	var peak uint64
	for latest := uint64(1); latest > 0; time.Sleep(10 * time.Millisecond) {
		latest = peakMemory(b, run.Process.Pid)
		peak = max(peak, latest)
	}
	check(b, run.Wait())
	file, err = os.Open(filepath.Join(dir, "out"))
	check(b, err)
	defer file.Close()
	if back, err := api.CopyBlob(io.Discard, file); back != sent {
		b.Fatalf("%v came back as %v: %v", sent, back, err)
	}

	t := table{{"Process", "Peak resident memory"}}
	t.add("`pacer run`", fmt.Sprintf("%d MB", peak/1e6))
	t.add("`pacer dev` (agent and server)", fmt.Sprintf("%d MB", peakMemory(b, dev.PID())/1e6))
	publish(b, "large-file", t, 2)
}
