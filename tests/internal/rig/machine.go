package rig

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// Guests returns the QEMU processes of d.
func (d *Daemon) Guests() (guests []procfs.Proc) {
	all, err := procfs.AllProcs()
	if err != nil {
		d.tb.Error(err)
	}
	mark := "guest=pacer-" + d.read("agent/owner") + "-"
	for _, p := range all {
		if words, _ := p.CmdLine(); strings.Contains(strings.Join(words, " "), mark) { // it may just have ended
			guests = append(guests, p)
		}
	}
	return guests
}

// Libvirtd returns the process ID of d's private daemon, or 0 if it has none.
func (d *Daemon) Libvirtd() int {
	pid, _ := strconv.Atoi(d.read("agent/libvirt/run/libvirtd.pid"))
	return pid
}

// Leftovers returns the guests, sockets and cgroups that belong to d.
func (d *Daemon) Leftovers() (left []string) {
	owner := d.read("agent/owner")
	if owner == "" {
		return nil
	}
	for _, guest := range d.Guests() {
		left = append(left, "QEMU process "+strconv.Itoa(guest.PID))
	}
	for _, root := range []string{d.Dir, "/sys/fs/cgroup"} {
		_ = fs.WalkDir(os.DirFS(root), ".", func(name string, entry fs.DirEntry, _ error) error { // others' cgroups come and go
			if entry != nil && (entry.Type() == fs.ModeSocket || entry.IsDir() && root != d.Dir && strings.Contains(entry.Name(), owner)) {
				left = append(left, filepath.Join(root, name))
			}
			return nil
		})
	}
	return left
}
