package vmimages

import (
	"errors"
	"path/filepath"
	"testing"
)

func tree(t *testing.T, files ...string) string {
	root := t.TempDir()
	for _, file := range files {
		put(t, filepath.Join(root, file), nil)
	}
	return root
}

func TestAKernelIsFoundWhereverItsDistributionPutsIt(t *testing.T) {
	for name, c := range map[string]struct {
		image, modules string
		others         []string
	}{
		"below lib":                 {"boot/vmlinuz-6.10", "lib/modules/6.10", nil},
		"below usr":                 {"boot/vmlinuz-6.10", "usr/lib/modules/6.10", nil},
		"among its modules":         {"usr/lib/modules/6.10/vmlinuz", "usr/lib/modules/6.10", nil},
		"beside an older one":       {"boot/vmlinuz-6.10", "lib/modules/6.10", []string{"boot/vmlinuz-6.9", "lib/modules/6.9/modules.builtin"}},
		"beside a newer one's ruin": {"boot/vmlinuz-6.10", "lib/modules/6.10", []string{"lib/modules/6.11/modules.builtin"}},
	} {
		root := tree(t, append(c.others, c.image, c.modules+"/modules.builtin")...)
		want := kernel{"6.10", filepath.Join(root, c.image), filepath.Join(root, c.modules)}
		if got, err := findKernel(root); err != nil || got != want {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestAKernelNeedsBothItsImageAndItsModules(t *testing.T) {
	for _, files := range [][]string{
		nil, {"boot/vmlinuz-6.1"}, {"lib/modules/6.1/modules.builtin"}, {"boot/vmlinuz-6.1", "lib/modules/6.2/modules.builtin"},
	} {
		if got, err := findKernel(tree(t, files...)); !errors.Is(err, errNoKernel) {
			t.Errorf("%q: %+v, %v", files, got, err)
		}
	}
}
