package bench

import (
	"bufio"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/vmimages"
)

// BenchmarkStart takes turns between Pacer and bare QEMU, and compares medians.
func BenchmarkStart(b *testing.B) {
	const turns = 11
	h := startHost(b, pacer, "")
	boot, err := vmimages.Build(b.Context(), vmimages.CacheDir(), func(string) {})
	check(b, err)
	shipped, err := vmimages.KernelSource(b.Context(), vmimages.CacheDir())
	check(b, err)
	initramfs := bareInitramfs(b)

	var ours, unpacked, packed []time.Duration
	for range turns {
		submitted := time.Now()
		ours = append(ours, h.await(h.submit(api.JobSpec{Command: []string{"true"}})).StartedAt.Sub(submitted))
		time.Sleep(time.Second) // for the guest to be removed
		unpacked = append(unpacked, bareBoot(b, h.Accelerator, boot.Kernel, initramfs))
		packed = append(packed, bareBoot(b, h.Accelerator, shipped, initramfs))
	}
	t := table{{"Start", "Median", "Pacer takes"}, {"Pacer", fmt.Sprintf("%.2f s", median(ours)), ""}}
	compare := func(title string, theirs []time.Duration) {
		t.add(title, fmt.Sprintf("%.2f s", median(theirs)), fmt.Sprintf("%.2f times as long", median(ours)/median(theirs)))
	}
	compare("Bare QEMU, the kernel as shipped", packed)
	compare("Bare QEMU, the kernel unpacked as Pacer boots it", unpacked)
	publish(b, "start", t, 3)
}

func median(times []time.Duration) float64 {
	return slices.Sorted(slices.Values(times))[len(times)/2].Seconds()
}

// bareInitramfs holds busybox, and an init that prints one word.
func bareInitramfs(b *testing.B) string {
	busybox, err := vmimages.FindBusybox()
	check(b, err)
	pack := exec.CommandContext(b.Context(), "sh", "-ec", `cp "$0" busybox
		printf '#!/busybox sh\necho booted\nexec /busybox sleep 60\n' >init
		chmod +x init
		printf 'busybox\ninit\n' | ./busybox cpio -o -H newc >initramfs`, busybox)
	pack.Dir = b.TempDir()
	check(b, pack.Run())
	return filepath.Join(pack.Dir, "initramfs")
}

// bareBoot times the same machine as Pacer's, with no libvirt, disk or channel.
func bareBoot(b *testing.B, accelerator api.Accelerator, kernel, initramfs string) time.Duration {
	cpu := "-accel kvm -cpu host"
	if accelerator == api.Emulation {
		cpu = "-accel tcg -cpu Nehalem,+rdrand"
	}
	flags := strings.Fields("-machine q35 -m 256 -nodefaults -no-reboot -display none -serial stdio " + cpu)
	qemu := exec.CommandContext(b.Context(), "qemu-system-x86_64", append(flags, "-kernel", kernel, "-initrd", initramfs, "-append", vmimages.Cmdline)...)
	console, err := qemu.StdoutPipe()
	check(b, err)
	began := time.Now()
	check(b, qemu.Start())
	defer func() { _, _ = qemu.Process.Kill(), qemu.Wait() }()
	for lines := bufio.NewScanner(console); lines.Scan(); {
		if strings.Contains(lines.Text(), "booted") {
			return time.Since(began)
		}
	}
	b.Fatal("bare QEMU did not boot")
	return 0
}
