package vmimages

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestEachModuleIsLoadedOnceAndAfterItsDependencies(t *testing.T) {
	k := kernelWith(t, "kernel/lib/crc-16.ko\nkernel/drivers/virtio_pci.ko\n", map[string]string{
		"fs/ext4.ko": "jbd2,crc_16,mb-cache", "fs/jbd2.ko": "mb_cache", "fs/mb-cache.ko": "",
		"drivers/virtio_blk.ko": "jbd2", "drivers/unused.ko": "",
	})
	modules, err := k.loadOrder([]string{"virtio_pci", "ext4", "virtio_blk", "ext4"})
	must(t, err)
	var got []string
	for _, m := range modules {
		got = append(got, m.name)
	}
	if want := []string{"mb_cache", "jbd2", "ext4", "virtio_blk"}; !slices.Equal(got, want) {
		t.Errorf("the order is %q, want %q", got, want)
	}
}

func TestModulesAreUnpackedHoweverTheyAreShipped(t *testing.T) {
	for _, file := range []string{"ext4.ko", "ext4.ko.xz", "ext4.ko.zst"} {
		got, err := kernelWith(t, "", map[string]string{file: "jbd2", "jbd2.ko": ""}).loadOrder([]string{"ext4"})
		if err != nil || len(got) != 2 || !bytes.Equal(got[1].code, moduleCode(t, file, "jbd2")) {
			t.Errorf("%s: %d modules, %v", file, len(got), err)
		}
	}
}

func TestModulesThatNeedEachOtherDoNotLoop(t *testing.T) {
	if got, err := kernelWith(t, "", map[string]string{"a.ko": "b", "b.ko": "a"}).loadOrder([]string{"a"}); err != nil || len(got) != 2 {
		t.Errorf("%d modules, %v", len(got), err)
	}
}

func TestAMissingOrDamagedModuleIsNamed(t *testing.T) {
	k := kernelWith(t, "", map[string]string{"ext4.ko": "jbd2"})
	if _, err := k.loadOrder([]string{"ext4"}); err == nil || err.Error() != "kernel 6.1-test has no module jbd2" {
		t.Errorf("a missing one: %v", err)
	}
	for _, file := range []string{"a.ko", "b.ko.xz", "c.ko.zst"} {
		put(t, filepath.Join(k.modules, file), []byte("this is not a module"))
		if _, err := k.loadOrder([]string{moduleName(file)}); err == nil || !strings.Contains(err.Error(), file) {
			t.Errorf("%s: %v", file, err)
		}
	}
}
