package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// execServer runs a tenant's commands as the program's user, in its directory and with its environment, but for its secrets.
type execServer struct {
	env     []string
	user    account
	secrets [][]byte // to mask

	port    port
	writing sync.Mutex
}

// execSession is one command.
type execSession struct {
	id       uint64
	pid      int
	stdin    *os.File // its terminal, if it has one
	terminal bool
}

func (e *execServer) serve() {
	var err error
	e.port, err = openPort(protocol.ExecPort)
	if err != nil {
		return // its host gets no answer
	}
	var current *execSession
	for inputs := protocol.NewReader[protocol.ExecInput](e.port); ; {
		switch in, err := inputs.Next(); {
		case errors.Is(err, protocol.ErrGarbage):
		case err != nil: // a port reads EOF while no agent is connected
			current.end()
			current = nil
			time.Sleep(500 * time.Millisecond)
		case len(in.Command) > 0:
			current.end()
			current = e.begin(in)
		case current != nil && in.Session == current.id:
			current.take(in, e.port)
		}
	}
}

// begin returns nil if the command cannot be started.
func (e *execServer) begin(in protocol.ExecInput) *execSession {
	cmd := exec.Command(in.Command[0], in.Command[1:]...)
	cmd.Env, cmd.SysProcAttr = e.env, &syscall.SysProcAttr{Setsid: true, Credential: &e.user.Credential}
	connect, secrets := connectPipes, e.secrets
	if in.Terminal != nil {
		connect, secrets = connectTerminal, nil // masking would hold back the echo of some keys
	}
	stdin, outputs, err := connect(cmd)
	var exited func() unix.WaitStatus
	if err == nil {
		exited, err = startWatched(cmd)
		closeFiles(cmd.Stdin.(*os.File), cmd.Stdout.(*os.File), cmd.Stderr.(*os.File))
	}
	if err != nil {
		closeFiles(append(outputs, stdin)...)
		e.send(protocol.ExecOutput{Session: in.Session, Exit: new(failedToStart(in.Command[0], e.user, err))})
		return nil
	}
	s := &execSession{id: in.Session, pid: cmd.Process.Pid, stdin: stdin, terminal: in.Terminal != nil}
	s.take(in, e.port)
	go func() {
		var copying sync.WaitGroup
		for stream, output := range outputs {
			copying.Go(func() { copyMasked(execWriter{e, s.id, protocol.Stream(stream)}, output, secrets) })
		}
		exit := exitOf(exited())
		_ = unix.Kill(-s.pid, unix.SIGHUP) // what it left running would keep its streams open
		copying.Wait()
		closeFiles(append(outputs, stdin)...)
		e.send(protocol.ExecOutput{Session: s.id, Exit: &exit})
	}()
	return s
}

// take does not wait for a command that is not reading once its host has hung up.
func (s *execSession) take(in protocol.ExecInput, host port) {
	if in.Terminal != nil && s.terminal {
		_ = control(s.stdin, func(fd int) error { // the command may have ended
			return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: in.Terminal.Rows, Col: in.Terminal.Columns})
		})
	}
	for data := in.Data; len(data) > 0 && s.stdin.SetWriteDeadline(time.Now().Add(100*time.Millisecond)) == nil; {
		n, err := s.stdin.Write(data)
		data = data[n:]
		if !errors.Is(err, os.ErrDeadlineExceeded) || host.hungUp() {
			break
		}
	}
	if in.EOF && !s.terminal {
		s.stdin.Close()
	}
}

func (s *execSession) end() {
	if s != nil {
		_ = unix.Kill(-s.pid, unix.SIGKILL) // it may have ended
	}
}

func (e *execServer) send(out protocol.ExecOutput) {
	e.writing.Lock()
	defer e.writing.Unlock()
	_ = protocol.Write(e.port, out) // a later session's host ignores it
}

type execWriter struct {
	server  *execServer
	session uint64
	stream  protocol.Stream
}

func (w execWriter) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, protocol.MaxChunk) {
		w.server.send(protocol.ExecOutput{Session: w.session, Stream: w.stream, Data: chunk})
	}
	return len(data), nil
}

// connectPipes gives a command its three streams, and returns their other ends.
func connectPipes(cmd *exec.Cmd) (stdin *os.File, outputs []*os.File, err error) {
	cmd.Stdin, stdin, err = os.Pipe()
	for _, stream := range []*io.Writer{&cmd.Stdout, &cmd.Stderr} {
		r, w, pipeErr := os.Pipe()
		*stream, outputs, err = w, append(outputs, r), cmp.Or(err, pipeErr)
	}
	return stdin, outputs, err
}

// connectTerminal does that with a terminal, whose one other end is for both directions.
func connectTerminal(cmd *exec.Cmd) (stdin *os.File, outputs []*os.File, err error) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, nil, err
	}
	var number uint32
	var terminal *os.File
	err = control(master, func(fd int) (err error) {
		number, err = unix.IoctlGetUint32(fd, unix.TIOCGPTN)
		return cmp.Or(err, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	})
	if err == nil {
		terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	}
	if err == nil {
		err = terminal.Chown(int(cmd.SysProcAttr.Credential.Uid), -1)
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.Env, cmd.SysProcAttr.Setctty = append(slices.Clip(cmd.Env), "TERM=vt220"), true
	return master, []*os.File{master}, err
}

func closeFiles(files ...*os.File) {
	for _, f := range files {
		f.Close() // safe on nil, and twice
	}
}
