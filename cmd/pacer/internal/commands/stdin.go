package commands

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/pacer-vm/pacer/api"
)

// A job's stdin is uploaded before it starts, like any input, so that another attempt
// can read it again. A file that is redirected is sent unasked. A pipe is not, since it
// may never end, or may hold the lines that a shell's loop has yet to read.

// stdinName is the input that holds a job's stdin.
const stdinName = ownPrefix + "stdin"

// addStdin gives the job our stdin if it should have it, and otherwise says if data
// will go unread. The caller calls closeSpool.
func (s *session) addStdin(c *cli.Context, d *draft) error {
	stdin, isFile := c.App.Reader.(*os.File)
	if !isFile {
		return nil
	}
	info, err := stdin.Stat()
	if err != nil {
		return fmt.Errorf("reading stdin: %w", err)
	}
	offset, _ := stdin.Seek(0, io.SeekCurrent) // only a file has one
	unreadFile := info.Mode().IsRegular() && offset < info.Size()
	switch {
	case isJobFile(c, info) && c.Bool("stdin"):
		return usageError(c, errors.New("stdin cannot be both the job file and the program's input"))
	case isJobFile(c, info):
	case c.Bool("stdin"):
		return d.spoolStdin(interruptible(c))
	case unreadFile && offset == 0:
		return d.setStdin(stdin, info.Size()) // which is read without moving its offset
	case unreadFile || mayHaveData(stdin, info):
		s.say("the program will not get what is on stdin: add --stdin to send it, or </dev/null if it is not meant for the job")
	}
	return nil
}

func isJobFile(c *cli.Context, stdin fs.FileInfo) bool {
	file, err := os.Stat(c.String("file"))
	return c.String("file") == "-" || err == nil && os.SameFile(file, stdin)
}

// mayHaveData reports whether stdin is a pipe or a socket that is not known to have ended.
func mayHaveData(stdin *os.File, info fs.FileInfo) bool {
	if info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return false
	}
	poll := []unix.PollFd{{Fd: int32(stdin.Fd()), Events: unix.POLLIN}}
	_, err := unix.Poll(poll, 0)
	return err != nil || poll[0].Revents != unix.POLLHUP
}

// spoolStdin copies a stream to a temporary file, since an upload may have to be repeated.
func (d *draft) spoolStdin(stream io.Reader) error {
	spool, err := os.CreateTemp("", "pacer-stdin-")
	if err != nil {
		return fmt.Errorf("keeping a copy of stdin: %w", err)
	}
	d.stdin = spool
	if err := os.Remove(spool.Name()); err != nil { // its room is freed however this process ends
		return err
	}
	size, err := io.Copy(spool, io.LimitReader(stream, int64(api.MaxFileBytes)+1))
	if err != nil {
		return fmt.Errorf("copying stdin to %s: %w", os.TempDir(), err)
	}
	return d.setStdin(spool, size)
}

func (d *draft) closeSpool() {
	if d.stdin != nil && d.stdin != os.Stdin {
		d.stdin.Close()
	}
}

func (d *draft) setStdin(content *os.File, size int64) error {
	if api.Bytes(size) > api.MaxFileBytes {
		return fmt.Errorf("stdin is larger than the limit of %s for all inputs together", api.MaxFileBytes)
	}
	d.stdin = content
	d.Stdin = stdinName
	d.addInput(api.File{Name: stdinName, Blob: api.Blob{Digest: unread, Size: api.Bytes(size)}}, "stdin")
	return d.Validate()
}
