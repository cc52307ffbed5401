package agent

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

// image stores an image of this many KiB.
func (r *rig) image(letter string, size int) *api.Root {
	text := strings.Repeat(letter, size<<10)
	blob, err := r.Store(r.t.Context(), "", io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))))
	if err != nil {
		r.t.Fatal(err)
	}
	return &api.Root{Format: api.Squashfs, Blob: blob}
}

func (r *rig) cached(root *api.Root) (ok bool) {
	r.locked(func() { _, ok = r.report.Images[root.Digest] })
	return ok
}

func TestAnImageIsFetchedOnceAndAheadOfADeferredStart(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		a, b := r.reserved("a", 2, time.Minute, 2*time.Minute, computes(1)), r.reserved("b", 2, time.Minute, 2*time.Minute, computes(1))
		a.Root = r.image("x", 100)
		b.Root = a.Root
		r.run(a, b)
		r.await("the image", func() bool { return r.cached(a.Root) })
		if r.guest(a).Starts > 0 {
			t.Error("it was not fetched until the start")
		}
		r.awaitSuccess(a)
		r.awaitSuccess(b)
		r.locked(func() {
			if r.fetches != 1 || !near(r.report.Images[a.Root.Digest], bootCPU) {
				t.Errorf("after %d fetches the host has %v", r.fetches, r.report.Images)
			}
		})
	})
}

func TestTheCacheEvictsWhatWasUsedLongestAgoAndOutlastsItsAgent(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		leave := r.startAgent()
		old, used, latest := r.image("a", 400), r.image("b", 400), r.image("c", 400)
		for i, root := range []*api.Root{used, old, used, latest} {
			a := r.bestEffort(api.JobID(rune('a'+i)), computes(1))
			a.Root = root
			r.assign(a)
			r.awaitSuccess(a)
		}
		leave()
		r.startAgent()
		time.Sleep(time.Second)
		if files, _ := os.ReadDir(filepath.Join(r.config.Dir, "images")); len(files) != 2 || r.cached(old) || !r.cached(used) || !r.cached(latest) {
			t.Errorf("it has %v", files)
		}
	})
}

func TestAHostChecksAVMImageForItself(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		a := r.bestEffort("a", computes(1))
		a.Root = r.image("x", 4)
		a.Root.Format = api.Qcow2
		r.run(a)
		r.awaitEnd(a, agentapi.Stopped, "its image is refused")
		if r.guest(a).Starts > 0 {
			t.Error("QEMU was given it")
		}
	})
}
