package guest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// port is a virtio-serial port. It admits one opener, so the program cannot
// open one that init holds.
type port struct{ *os.File }

func openPort(name string) (port, error) {
	path, err := findDevice("/sys/class/virtio-ports/*/name", name)
	if err != nil {
		return port{}, err
	}
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return port{}, fmt.Errorf("opening port %s: %w", name, err)
	}
	return port{file}, nil
}

// Write blocks while no agent is connected. It tries again every second
// because the wake-up has been seen to go missing with two vCPUs on one core.
func (p port) Write(data []byte) (int, error) {
	for sent := 0; ; {
		if err := p.SetWriteDeadline(time.Now().Add(time.Second)); err != nil {
			return sent, err
		}
		n, err := p.File.Write(data[sent:])
		sent += n
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return sent, err
		}
	}
}

// hungUp reports whether no agent is connected.
func (p port) hungUp() bool {
	polled := []unix.PollFd{{}}
	err := control(p.File, func(fd int) error {
		polled[0].Fd = int32(fd)
		_, err := unix.Poll(polled, 0)
		return err
	})
	return err == nil && polled[0].Revents&unix.POLLHUP != 0
}

// control makes a call on a file's descriptor. File.Fd would turn its deadlines off.
func control(f *os.File, call func(fd int) error) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	return cmp.Or(raw.Control(func(fd uintptr) { err = call(int(fd)) }), err)
}
