// Package format is how the state and its operations are stored, in the log and in snapshots.
//
// Both are a stream of JSON values: a header, and then a line for each operation, with its kind before
// it, and last the word "end". A snapshot is the operations that build its state from nothing.
package format

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"reflect"
	"regexp"
	"strconv"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/format/format3"
	"github.com/pacer-vm/pacer/cluster/internal/state"
)

// Version is the format that is written. The one before it is read too, by package format3.
const Version = 4

// ErrUnreadable is in the error for an entry or a snapshot that this program does not
// understand. The server must stop: to go on would be to diverge.
var ErrUnreadable = errors.New("the stored state is damaged, or was written by a newer Pacer")

// Header begins an entry or a snapshot.
type Header struct {
	Format int `json:"v"`
	// StateVersion is that which an entry was decided on, or which a snapshot is of.
	StateVersion uint64 `json:"state_version"`
	// Term is that of the leader that decided an entry.
	Term uint64 `json:"term,omitempty"`
}

const end = "end"

// Write writes a header and operations.
func Write(w io.Writer, header Header, ops iter.Seq[state.Op]) error {
	header.Format = Version
	out := json.NewEncoder(w)
	if err := out.Encode(header); err != nil {
		return err
	}
	for op := range ops {
		k := kindsByType[reflect.TypeOf(op)]
		if _, err := io.WriteString(w, `"`+k.name+`" `); err != nil {
			return err
		}
		if err := out.Encode(k.store(op)); err != nil {
			return err
		}
	}
	return out.Encode(end)
}

// VersionOf returns the format of what begins with some bytes, which need be no more than its first few.
func VersionOf(start []byte) (int, error) {
	match := versionField.FindSubmatch(start)
	if match == nil {
		return 0, fmt.Errorf("%w: it has no version", ErrUnreadable)
	}
	version, _ := strconv.Atoi(string(match[1])) // it is a few digits
	if version < format3.Version || version > Version {
		return 0, fmt.Errorf("%w: its format is version %d, and this program reads %d to %d", ErrUnreadable, version, format3.Version, Version)
	}
	return version, nil
}

var versionField = regexp.MustCompile(`^\{"v":(\d{1,6})[,}]`)

// Read reads what Write wrote, and passes each operation to take.
func Read(r io.Reader, take func(state.Op)) (header Header, err error) {
	in := json.NewDecoder(r)
	in.DisallowUnknownFields()
	err = in.Decode(&header)
	for err == nil {
		var op state.Op
		op, err = readOp(in)
		if op != nil {
			take(op)
		} else if err == nil {
			return header, nil
		}
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return header, fmt.Errorf("%w: %w", ErrUnreadable, err)
}

// readOp returns nil at the end.
func readOp(in *json.Decoder) (state.Op, error) {
	var name string
	if err := in.Decode(&name); err != nil || name == end {
		return nil, err
	}
	k, known := kindsByName[name]
	if !known {
		return nil, fmt.Errorf("there is no operation %.40q", name)
	}
	return k.load(in)
}

// WriteSnapshot writes a view. Equal states give equal bytes.
func WriteSnapshot(w io.Writer, view *state.View) error {
	buffered := bufio.NewWriter(w)
	return cmp.Or(Write(buffered, Header{StateVersion: view.Version}, view.Ops()), buffered.Flush())
}

// ReadSnapshot reads one of either format. Of format 3 it also returns the state as that had it,
// for any entries of that format that follow.
func ReadSnapshot(r io.Reader) (*state.View, *format3.State, error) {
	buffered := bufio.NewReader(r)
	start, _ := buffered.Peek(16) // a shorter one fails below
	version, err := VersionOf(start)
	if err != nil {
		return nil, nil, err
	}
	if version == format3.Version {
		old, err := format3.ReadSnapshot(buffered)
		if err != nil {
			return nil, nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
		}
		return old.Migrate(0), old, nil
	}
	s := state.New()
	header, err := Read(buffered, func(op state.Op) { s.Apply(op) })
	if err != nil {
		return nil, nil, err
	}
	s.Renumber(header.StateVersion)
	return s.Freeze(), nil, nil
}

// Pack writes an operator's snapshot, which is gzipped.
func Pack(w io.Writer, view *state.View) error {
	packed := gzip.NewWriter(w)
	return errors.Join(WriteSnapshot(packed, view), packed.Close())
}

// Unpack reads one, of up to a size when it is unpacked.
func Unpack(packed io.Reader, limit api.Bytes) (*state.View, error) {
	unpacked, err := gzip.NewReader(packed)
	if err != nil {
		return nil, err
	}
	limited := io.LimitReader(unpacked, int64(limit))
	view, _, err := ReadSnapshot(limited)
	if err != nil {
		return nil, err
	}
	_, err = io.Copy(io.Discard, limited) // the checksum is at the end
	return view, err
}
