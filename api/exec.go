package api

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"
)

// ExecInput is a line of JSON to a command in a guest. The first has the command.
type ExecInput struct {
	Command  []string  `json:"command,omitempty"`
	Terminal *Terminal `json:"terminal,omitempty"` // in the first it asks for one, and later it changes its size
	Data     []byte    `json:"data,omitempty"`     // for its stdin, up to 32 KiB
	EOF      bool      `json:"eof,omitempty"`
}

// Terminal is the size of one.
type Terminal struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// ExecOutput is a line of JSON from that command. The last has an exit code, or else an error.
type ExecOutput struct {
	Stream   Stream `json:"stream,omitempty"`
	Data     []byte `json:"data,omitempty"`
	ExitCode *int   `json:"exit_code,omitempty"`
	Error    string `json:"error,omitempty"`
}

// Exec is a command that is running in a guest. What is written to it goes to its stdin.
type Exec struct {
	stream io.ReadWriteCloser
	mu     sync.Mutex // held to send
}

// Exec starts a command beside the program of a running job, task or lease. The terminal may be nil.
// Closing it ends the command. Repeating the call runs the command again.
func (c *Client) Exec(ctx context.Context, id JobID, command []string, terminal *Terminal) (*Exec, error) {
	stream, err := c.rest.Duplex(ctx, jobPath(id)+"/exec")
	if err != nil {
		return nil, err
	}
	e := &Exec{stream: stream}
	_ = e.send(ExecInput{Command: command, Terminal: terminal}) // if the guest has hung up, Wait says why
	return e, nil
}

func (e *Exec) send(in ExecInput) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	return json.NewEncoder(e.stream).Encode(in)
}

func (e *Exec) Write(data []byte) (n int, err error) {
	for chunk := range slices.Chunk(data, 32<<10) {
		if err := e.send(ExecInput{Data: chunk}); err != nil {
			return n, err
		}
		n += len(chunk)
	}
	return n, nil
}

// CloseStdin says that nothing more will be written.
func (e *Exec) CloseStdin() error { return e.send(ExecInput{EOF: true}) }

// Resize changes the size of the command's terminal.
func (e *Exec) Resize(to Terminal) error { return e.send(ExecInput{Terminal: &to}) }

// Wait copies the command's streams until it has ended, and returns its exit code.
func (e *Exec) Wait(stdout, stderr io.Writer) (int, error) {
	to := map[Stream]io.Writer{Stdout: stdout, Stderr: stderr}
	for lines := bufio.NewScanner(e.stream); lines.Scan(); {
		var out ExecOutput
		err := json.Unmarshal(lines.Bytes(), &out)
		switch {
		case err != nil:
			return 0, err
		case out.ExitCode != nil:
			return *out.ExitCode, nil
		case out.Error != "":
			return 0, errors.New(out.Error)
		}
		if _, err := cmp.Or(to[out.Stream], io.Discard).Write(out.Data); err != nil {
			return 0, err
		}
	}
	return 0, errors.New("the connection ended before the command did; its guest may have ended or moved, or the leader changed")
}

// Close hangs up.
func (e *Exec) Close() error { return e.stream.Close() }
