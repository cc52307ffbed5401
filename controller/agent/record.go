package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/google/renameio/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
)

const recordVersion = 1

// record is what an agent must know of an attempt after a restart.
type record struct {
	Version int `json:"v"`
	agentapi.Assignment

	// Launched is stored before the guest is started, so it never starts twice.
	Launched  bool        `json:"launched,omitempty"`
	StartedAt time.Time   `json:"started_at,omitzero"` // by the leader's clock, as are the assignment's times
	Boot      api.CPUTime `json:"boot_cpu_seconds,omitempty"`

	// Each QEMU counts CPU time from zero, and a restored guest has a new one. The base is
	// moved up before that QEMU is started, so it is right for whichever one is found running.
	Saved    bool        `json:"saved,omitempty"`
	SavedCPU api.CPUTime `json:"saved_cpu_seconds,omitempty"` // when it was last saved
	BaseCPU  api.CPUTime `json:"base_cpu_seconds,omitempty"`  // used under earlier QEMUs
	// The same for the time that it waited for a CPU.
	SavedWaited api.CPUTime `json:"saved_waited_seconds,omitempty"`
	BaseWaited  api.CPUTime `json:"base_waited_seconds,omitempty"`

	Outcome *outcome `json:"outcome,omitempty"`
}

// outcome is a result whose logs and outputs are still on the host.
type outcome struct {
	agentapi.Result
	Archive int64 `json:"archive,omitempty"` // bytes on the outbox disk

	exitedAt time.Time // zero unless this agent saw the program end
}

const recordFile = "record.json"

// attemptDir holds an attempt's record and logs.
func attemptDir(agentDir, name string) string { return filepath.Join(agentDir, "attempts", name) }

func (r record) write(dir string) error {
	r.Version = recordVersion
	text, err := json.Marshal(r)
	if err := cmp.Or(err, os.MkdirAll(dir, 0o700)); err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, recordFile), text, 0o600)
}

func readRecords(agentDir string) ([]record, error) {
	entries, err := os.ReadDir(attemptDir(agentDir, ""))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var records []record
	for _, entry := range entries {
		dir := attemptDir(agentDir, entry.Name())
		r, err := readRecord(filepath.Join(dir, recordFile))
		if err == nil {
			records = append(records, r)
		} else if errors.Is(err, fs.ErrNotExist) { // a crash came while it was being made or removed
			err = os.RemoveAll(dir)
		}
		if err != nil {
			return nil, fmt.Errorf("reading the record in %s: %w", dir, err)
		}
	}
	return records, nil
}

func readRecord(path string) (record, error) {
	var r record
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	if r.Version > recordVersion {
		err = fmt.Errorf("its format is version %d, and this program reads up to %d", r.Version, recordVersion)
	}
	return r, err
}

// store writes the record.
func (t *attempt) store() error {
	var r record
	t.update(func(s *snapshot) { r, s.unwritten = s.record, false })
	err := r.write(t.dir)
	t.update(func(s *snapshot) { s.unwritten = s.unwritten || err != nil })
	return err
}

// storeChanges is for changes that the next agent can do without.
func (t *attempt) storeChanges() {
	if !t.snapshot().unwritten {
		return
	}
	if err := t.store(); err != nil {
		t.log.Warn("storing its record", "error", err)
	}
}

// milestone changes the record, stores it and has it reported.
func (t *attempt) milestone(change func(*snapshot)) error {
	t.update(change)
	t.changed.Raise()
	return t.store()
}
