package state

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// RestorePart is a piece of a packed snapshot. The last one replaces the state with all of them.
type RestorePart struct {
	// Index is where it must be in the log. Anything else in between would be lost with the state.
	Index uint64 `json:"index"`
	// Number counts from 1, up to Of.
	Number int    `json:"number"`
	Of     int    `json:"of"`
	Data   []byte `json:"data"`
}

// storedPart is one that waits for the rest.
type storedPart struct {
	Key  string `json:"key"`
	Data []byte `json:"data"`
}

// indexOffset is added to each index of the log. Jobs and events are ordered by index, and a
// snapshot may come from a cluster whose log was longer.
type indexOffset struct {
	Key    string `json:"key"`
	Offset uint64 `json:"offset"`
}

func (v View) indexOffset() uint64 {
	stored, _, _ := find[indexOffset](v, offsets, byID, offsets)
	return stored.Offset
}

// RestoreCommands returns the commands that replace the state with next, if they follow
// one another in the log from an index on.
func RestoreCommands(at time.Time, next View, index uint64, entry api.AuditEntry) (commands [][]byte, err error) {
	const partSize = 64 << 10 // so that a follower that is behind gets a batch of them in time
	var packed bytes.Buffer
	if err := next.Pack(&packed); err != nil {
		return nil, err
	}
	pieces := slices.Collect(slices.Chunk(packed.Bytes(), partSize))
	for i, data := range pieces {
		cmd := Command{At: at, Restore: &RestorePart{Index: index + uint64(i), Number: i + 1, Of: len(pieces), Data: data}}
		if i+1 == len(pieces) {
			cmd.Audit = &entry
		}
		encoded, err := cmd.Encode()
		if err != nil {
			return nil, err
		}
		commands = append(commands, encoded)
	}
	return commands, nil
}

func (c change) restore(logIndex uint64, part RestorePart) error {
	if part.Number == 1 {
		c.dropParts()
	}
	last, _ := must(c.txn.Last(parts, byID)).(*storedPart)
	if part.Index != logIndex || part.Number > 1 && (last == nil || last.Key != partKey(part.Number-1)) {
		return ErrStale
	}
	put(c, parts, storedPart{partKey(part.Number), part.Data})
	if part.Number < part.Of {
		return nil
	}
	var pieces []io.Reader
	for stored := range each[storedPart](must(c.txn.Get(parts, byID))) {
		pieces = append(pieces, bytes.NewReader(stored.Data))
	}
	unpacked, err := gzip.NewReader(io.MultiReader(pieces...))
	if err != nil {
		return fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	if err := (change{View: c.View, told: c.told}).load(unpacked); err != nil {
		return err
	}
	c.index = max(c.index, c.highestIndex()+1)
	put(c, offsets, indexOffset{offsets, c.index - logIndex})
	for _, host := range slices.Collect(c.Hosts()) {
		c.replan(host)
	}
	return nil
}

func partKey(number int) string { return fmt.Sprintf("%012d", number) }

// dropParts forgets a restore that was cut short.
func (c change) dropParts() {
	if must(c.txn.First(parts, byID)) != nil {
		must(c.txn.DeleteAll(parts, byID))
	}
}

// highestIndex returns the highest that any record has.
func (v View) highestIndex() uint64 {
	highest := v.lastEventIndex()
	for job := range v.Records() {
		highest = max(highest, job.Order, job.Recall)
	}
	for host := range v.Hosts() {
		highest = max(highest, host.Revision)
	}
	return highest
}
