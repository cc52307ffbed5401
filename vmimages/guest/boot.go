package guest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

const (
	scratchDir = "/run/pacer"
	workDir    = "/work"
)

type mount struct {
	source, target, kind string
	flags                uintptr
	options              string
}

func (m mount) do() error {
	err := os.MkdirAll(m.target, 0o755)
	if err == nil {
		err = unix.Mount(m.source, m.target, m.kind, m.flags, m.options)
	}
	if err != nil {
		return fmt.Errorf("mounting %s: %w", m.target, err)
	}
	return nil
}

func mountAll(mounts ...mount) error {
	for _, m := range mounts {
		if err := m.do(); err != nil {
			return err
		}
	}
	return nil
}

// boot makes the system that a program expects. What the program writes under
// its working directory or /tmp goes to disk, and takes none of its memory.
func boot() error {
	if err := mountAll(
		mount{source: "proc", target: "/proc", kind: "proc"},
		mount{source: "sysfs", target: "/sys", kind: "sysfs"},
		mount{source: "devtmpfs", target: "/dev", kind: "devtmpfs"},
		mount{source: "devpts", target: "/dev/pts", kind: "devpts"},
		mount{source: "shm", target: "/dev/shm", kind: "tmpfs"},
	); err != nil {
		return err
	}
	if err := loadModules(); err != nil {
		return err
	}
	scratch, err := findDisk(protocol.ScratchDisk)
	if err != nil {
		return err
	}
	// The disk is a new sparse file, so its inode tables already read as zero.
	if err := (mount{scratch, scratchDir, "ext4", unix.MS_NOATIME, "noinit_itable"}).do(); err != nil {
		return err
	}
	tmp := filepath.Join(scratchDir, "tmp")
	return errors.Join(
		os.Mkdir(tmp, 0o755),
		os.Chmod(tmp, os.ModeSticky|0o777),
		mountAll(
			mount{source: tmp, target: "/tmp", flags: unix.MS_BIND},
			mount{source: filepath.Join(scratchDir, protocol.WorkDir), target: workDir, flags: unix.MS_BIND},
		),
		os.Symlink("/proc/self/fd", "/dev/fd"),
		os.Symlink("fd/0", "/dev/stdin"),
		os.Symlink("fd/1", "/dev/stdout"),
		os.Symlink("fd/2", "/dev/stderr"),
		unix.Sethostname([]byte("pacer")),
		raiseLoopback(),
		os.Chdir(workDir),
	)
}

func loadModules() error {
	paths, err := filepath.Glob("/" + protocol.ModulesDir + "/*")
	if err != nil {
		return err
	}
	for _, path := range paths {
		module, err := os.ReadFile(path)
		if err == nil {
			err = unix.InitModule(module, "")
		}
		if err != nil {
			return fmt.Errorf("loading %s: %w", path, err)
		}
	}
	return nil
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("raising the loopback interface: %w", err)
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

func findDisk(serial string) (string, error) { return findDevice("/sys/block/*/serial", serial) }

// findDevice waits for the device whose sysfs attribute has the given value.
// There is no udev here, and a port gets its name some time after it appears.
// The patience is counted in tries, since a throttled guest's clock runs on
// while it does not.
func findDevice(attributes, value string) (string, error) {
	for range 2000 {
		paths, err := filepath.Glob(attributes)
		if err != nil {
			return "", err
		}
		for _, path := range paths {
			if text, err := os.ReadFile(path); err == nil && strings.TrimSpace(string(text)) == value {
				return "/dev/" + filepath.Base(filepath.Dir(path)), nil
			}
		}
		time.Sleep(5 * time.Millisecond)
	}
	return "", fmt.Errorf("the device %s did not appear", value)
}
