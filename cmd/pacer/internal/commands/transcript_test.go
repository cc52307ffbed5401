package commands

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/internal/clustertest"
)

// transcript is an output that can be read while it is being written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(data)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *transcript) await(t *testing.T, phrase string) {
	t.Helper()
	clustertest.Until(t, fmt.Sprintf("%q is shown", phrase), func() bool { return strings.Contains(s.String(), phrase) })
}

// startOnTerminal is start with both outputs on one pseudo-terminal, whose screen
// is the process's stdout.
func startOnTerminal(t *testing.T, columns uint16, line string) *process {
	t.Helper()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)
	fd := int(screen.Fd())
	must(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	must(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: columns}))
	number, err := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(t, err)

	p := &process{t: t}
	var reader sync.WaitGroup
	reader.Go(func() { _, _ = io.Copy(&p.stdout, screen) }) // ends in an error, when the terminal is closed
	t.Cleanup(func() {
		terminal.Close()
		reader.Wait()
		screen.Close()
	})
	p.launch(terminal, terminal, line, nil)
	return p
}
