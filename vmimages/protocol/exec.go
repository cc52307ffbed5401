package protocol

import "fmt"

// A guest runs one command at a time beside its program. The command is killed when the host
// hangs up on ExecPort, or begins another session.

// ExecInput is a message to that command. The first of a session has the command itself.
// Apart from its session it is written as a tenant's client writes it.
type ExecInput struct {
	Session  uint64    `json:"session"`
	Command  []string  `json:"command,omitempty"`
	Terminal *Terminal `json:"terminal,omitempty"`
	Data     []byte    `json:"data,omitempty"`
	EOF      bool      `json:"eof,omitempty"`
}

// Terminal is the size of one.
type Terminal struct {
	Rows    uint16 `json:"rows"`
	Columns uint16 `json:"columns"`
}

// ExecOutput is a message from it. The last has its exit.
type ExecOutput struct {
	Session uint64 `json:"session"`
	Stream  Stream `json:"stream,omitempty"`
	Data    []byte `json:"data,omitempty"`
	Exit    *Exit  `json:"exit,omitempty"`
}

func (ExecInput) check() error { return nil }

func (o ExecOutput) check() error {
	switch {
	case o.Exit != nil && (o.Exit.Code < 0 || o.Exit.Code > 255):
		return fmt.Errorf("the exit code is %d", o.Exit.Code)
	case o.Exit != nil && o.Data == nil:
		return nil
	}
	return Chunk{Stream: o.Stream, Data: o.Data}.check()
}
