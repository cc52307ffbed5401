package api

import (
	"fmt"
	"strings"
	"time"
)

// Checkpointing says how often a guest is checkpointed: CheckpointAuto, CheckpointOff, or else
// after each such length of running.
type Checkpointing time.Duration

// The settings that are no interval.
const (
	CheckpointAuto Checkpointing = 0 // as often as its host's risk calls for
	CheckpointOff  Checkpointing = -1
)

// MinCheckpointInterval is the shortest that can be asked for.
const MinCheckpointInterval = 5 * time.Second

// ParseCheckpointing reads auto, off or a duration.
func ParseCheckpointing(text string) (Checkpointing, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "", "auto":
		return CheckpointAuto, nil
	case "off":
		return CheckpointOff, nil
	}
	interval, err := ParseDuration(text)
	if err != nil || interval <= 0 {
		return 0, fmt.Errorf("%.40q is not auto, off, or a duration such as 30m", text)
	}
	return Checkpointing(interval), nil
}

func (c Checkpointing) String() string {
	switch c {
	case CheckpointAuto:
		return "auto"
	case CheckpointOff:
		return "off"
	}
	return time.Duration(c).String()
}

// MarshalText writes auto, off or a duration.
func (c Checkpointing) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText is ParseCheckpointing, and reads to the nanosecond what MarshalText writes.
func (c *Checkpointing) UnmarshalText(text []byte) (err error) {
	if exact, err := time.ParseDuration(string(text)); err == nil && exact > 0 {
		*c = Checkpointing(exact)
		return nil
	}
	*c, err = ParseCheckpointing(string(text))
	return err
}

// Checkpoint is a guest's memory and written disk at one instant, from which it can be resumed.
type Checkpoint struct {
	Number   int       `json:"number" doc:"From 1, among those of its task or lease."`
	At       time.Time `json:"at"`
	CPUTime  CPUTime   `json:"cpu_seconds" doc:"That its program had used."`
	Progress float64   `json:"progress"`
	Size     Bytes     `json:"size_bytes" doc:"Of its memory and written disk."`
	Sent     Bytes     `json:"sent_bytes" doc:"What had changed since the last one, compressed."`
	Pause    Seconds   `json:"pause_seconds" doc:"For how long the guest stood still."`
	Fault    string    `json:"fault,omitempty" doc:"Why it could not be resumed from."`
}
