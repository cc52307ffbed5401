package vmimages

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/pacer-vm/pacer/internal/programs"
)

// kernelPackages are the small kernels for guests, of Debian and of Ubuntu.
var kernelPackages = []string{"linux-image-cloud-amd64", "linux-image-virtual"}

var errNoKernel = errors.New("found no kernel with its modules")

type kernel struct {
	release string
	image   string
	modules string // a directory
}

// KernelSource says where the guests' kernel is or would come from, without
// fetching it.
func KernelSource(ctx context.Context, cache string) (string, error) {
	if k, err := localKernel(cache); err == nil || !hasApt() {
		return k.image, err
	}
	packages, err := resolveKernel(ctx)
	return "to be downloaded: " + strings.Join(packages, " "), err
}

// localKernel is the one in the cache or, without apt, the host's own.
func localKernel(cache string) (kernel, error) {
	if hasApt() {
		return findKernel(filepath.Join(cache, "kernel"))
	}
	return findKernel("/")
}

func hasApt() bool {
	_, err := programs.Find("apt-get")
	return err == nil
}

// fetchKernel unpacks the distribution's kernel into the cache. Installing it
// would change the host's boot menu.
func fetchKernel(ctx context.Context, cache string, notify func(string)) (kernel, error) {
	if k, err := localKernel(cache); err == nil || !hasApt() {
		return k, err
	}
	packages, err := resolveKernel(ctx)
	if err != nil {
		return kernel{}, err
	}
	notify("downloading the guests' kernel, once for this machine: " + strings.Join(packages, " "))

	work, root := filepath.Join(cache, "download"), filepath.Join(cache, "kernel")
	if err := errors.Join(os.RemoveAll(work), os.RemoveAll(root), os.Mkdir(work, 0o755)); err != nil {
		return kernel{}, err
	}
	defer os.RemoveAll(work)
	if _, err := programs.Output(ctx, work, "apt-get", append([]string{"download"}, packages...)...); err != nil {
		return kernel{}, fmt.Errorf("downloading a kernel (try sudo apt-get update): %w", err)
	}
	archives, err := os.ReadDir(work)
	if err != nil {
		return kernel{}, err
	}
	for _, archive := range archives {
		if _, err := programs.Output(ctx, work, "dpkg-deb", "--extract", archive.Name(), "root"); err != nil {
			return kernel{}, fmt.Errorf("unpacking a kernel: %w", err)
		}
	}
	if err := os.Rename(filepath.Join(work, "root"), root); err != nil {
		return kernel{}, err
	}
	return findKernel(root)
}

var kernelDependency = regexp.MustCompile(`(?m)^ +Depends: (linux-(?:image|binary|modules)-\d\S+)$`)

// resolveKernel follows a kernel's metapackage to those that hold its files.
func resolveKernel(ctx context.Context) ([]string, error) {
	for _, meta := range kernelPackages {
		packages := []string{meta}
		for i := 0; i < len(packages); i++ {
			depends, _ := programs.Output(ctx, "", "apt-cache", "depends", packages[i]) // fails on the other distribution's name
			for _, m := range kernelDependency.FindAllStringSubmatch(depends, -1) {
				if !slices.Contains(packages, m[1]) {
					packages = append(packages, m[1])
				}
			}
		}
		if len(packages) > 1 {
			return packages[1:], nil
		}
	}
	return nil, fmt.Errorf("apt knows neither %s; run sudo apt-get update", strings.Join(kernelPackages, " nor "))
}

var digits = regexp.MustCompile(`\d+`)

// sortable pads a release's numbers, so that 6.10 comes after 6.9.
func sortable(release string) string {
	return digits.ReplaceAllStringFunc(release, func(n string) string { return fmt.Sprintf("%010s", n) })
}

// findKernel returns the newest kernel installed below root.
func findKernel(root string) (kernel, error) {
	for _, lib := range []string{"usr/lib/modules", "lib/modules"} {
		releases, _ := os.ReadDir(filepath.Join(root, lib)) // a system has one or the other
		slices.SortFunc(releases, func(a, b os.DirEntry) int { return strings.Compare(sortable(b.Name()), sortable(a.Name())) })
		for _, release := range releases {
			modules := filepath.Join(root, lib, release.Name())
			for _, image := range []string{filepath.Join(root, "boot", "vmlinuz-"+release.Name()), filepath.Join(modules, "vmlinuz")} {
				if _, err := os.Stat(image); err == nil {
					return kernel{release.Name(), image, modules}, nil
				}
			}
		}
	}
	return kernel{}, fmt.Errorf("%w in %s", errNoKernel, root)
}
