package guest

import (
	"cmp"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// streamsDir holds the program's stdout and stderr, as fifos named 1 and 2.
const streamsDir = "/dev/pacer-streams"

// exposeStreams makes /proc/1/fd/1 and /proc/1/fd/2 the program's streams. In a
// container process 1 is the program, and many images log there. Here it is this
// one, whose real descriptors only root could open.
func exposeStreams() error {
	return cmp.Or(os.Mkdir(streamsDir, 0o755), mount{source: streamsDir, target: "/proc/1/fd", flags: unix.MS_BIND}.do())
}

// openStreamPipe makes the fifo of a stream, and returns both its ends.
func openStreamPipe(stream protocol.Stream) (r, w *os.File, err error) {
	descriptor := map[protocol.Stream]int{protocol.Stdout: unix.Stdout, protocol.Stderr: unix.Stderr}[stream]
	path := fmt.Sprint(streamsDir, "/", descriptor)
	if err := cmp.Or(os.MkdirAll(streamsDir, 0o755), makeFifo(path)); err != nil {
		return nil, nil, err
	}
	r, err = os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0) // or it would wait for a writer
	if err != nil {
		return nil, nil, err
	}
	w, err = os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		r.Close()
		return nil, nil, err
	}
	return r, w, nil
}

// makeFifo makes one that any user may open, whatever the umask.
func makeFifo(path string) error { return cmp.Or(unix.Mkfifo(path, 0o666), os.Chmod(path, 0o666)) }
