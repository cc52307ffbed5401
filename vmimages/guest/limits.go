package guest

import (
	"errors"
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// openFiles is the most that Linux allows a process by default (fs.nr_open).
const openFiles = 1 << 20

// raiseLimits lifts the kernel's defaults to what programs are used to under Docker.
// Several of them shrink with memory, of which a guest has little.
func raiseLimits() error {
	faults := []error{
		unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: openFiles, Max: openFiles}),
		unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY}),
	}
	for name, value := range map[string]string{
		"fs/file-max":                         fmt.Sprint(math.MaxInt32),
		"net/ipv4/ip_unprivileged_port_start": "0",                             // any user may listen on port 80
		"net/ipv4/ping_group_range":           fmt.Sprint("0 ", math.MaxInt32), // and ping
	} {
		faults = append(faults, os.WriteFile("/proc/sys/"+name, []byte(value), 0))
	}
	if err := errors.Join(faults...); err != nil {
		return fmt.Errorf("raising the limits: %w", err)
	}
	return nil
}
