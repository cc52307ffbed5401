package state

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/pacer-vm/pacer/api"
)

// line is one line of a snapshot. The first has the version, the last says that
// it is the last, and each between has one record.
type line struct {
	Version int             `json:"v,omitempty"`
	Job     *Job            `json:"job,omitempty"`
	Host    *Host           `json:"host,omitempty"`
	Token   *Token          `json:"token,omitempty"`
	History *History        `json:"history,omitempty"`
	Image   *api.Image      `json:"image,omitempty"`
	Tenant  *api.Tenant     `json:"tenant,omitempty"`
	Audit   *api.AuditEntry `json:"audit,omitempty"`
	Run     *Run            `json:"run,omitempty"`
	Outage  *Outage         `json:"outage,omitempty"`
	Event   *api.Event      `json:"event,omitempty"`
	Day     *Day            `json:"day,omitempty"`
	Removal *Removal        `json:"removal,omitempty"`
	Part    *storedPart     `json:"part,omitempty"`
	Offset  *indexOffset    `json:"offset,omitempty"`
	End     bool            `json:"end,omitempty"`
}

// Save writes v as a snapshot. Equal states give equal bytes.
func (v View) Save(w io.Writer) error {
	buffered := bufio.NewWriter(w)
	out := json.NewEncoder(buffered)
	return cmp.Or(
		out.Encode(line{Version: Version}),
		saveTable(v, out, tokens, func(r *Token) line { return line{Token: r} }),
		saveTable(v, out, hosts, func(r *Host) line { return line{Host: r} }),
		saveTable(v, out, jobs, func(r *Job) line { return line{Job: r} }),
		saveTable(v, out, histories, func(r *History) line { return line{History: r} }),
		saveTable(v, out, images, func(r *api.Image) line { return line{Image: r} }),
		saveTable(v, out, tenants, func(r *api.Tenant) line { return line{Tenant: r} }),
		saveTable(v, out, audit, func(r *api.AuditEntry) line { return line{Audit: r} }),
		saveTable(v, out, runs, func(r *Run) line { return line{Run: r} }),
		saveTable(v, out, outages, func(r *Outage) line { return line{Outage: r} }),
		saveTable(v, out, events, func(r *api.Event) line { return line{Event: r} }),
		saveTable(v, out, days, func(r *Day) line { return line{Day: r} }),
		saveTable(v, out, removals, func(r *Removal) line { return line{Removal: r} }),
		saveTable(v, out, parts, func(r *storedPart) line { return line{Part: r} }),
		saveTable(v, out, offsets, func(r *indexOffset) line { return line{Offset: r} }),
		out.Encode(line{End: true}),
		buffered.Flush(),
	)
}

func saveTable[Record any](v View, out *json.Encoder, table string, wrap func(*Record) line) error {
	for record := range each[Record](must(v.txn.Get(table, byID))) {
		if err := out.Encode(wrap(&record)); err != nil {
			return err
		}
	}
	return nil
}

// Pack is Save for an operator's snapshot, which is gzipped.
func (v View) Pack(w io.Writer) error {
	packed := gzip.NewWriter(w)
	return errors.Join(v.Save(packed), packed.Close())
}

// Unpack reads an operator's snapshot, of up to a size when it is unpacked.
func Unpack(packed io.Reader, limit api.Bytes) (*State, error) {
	unpacked, err := gzip.NewReader(packed)
	if err != nil {
		return nil, err
	}
	s, limited := New(), io.LimitReader(unpacked, int64(limit))
	if err := s.Restore(limited); err != nil {
		return nil, err
	}
	_, err = io.Copy(io.Discard, limited) // the checksum is at the end
	return s, err
}

// Restore replaces the state with a snapshot, or leaves it as it was.
func (s *State) Restore(r io.Reader) error {
	c := s.begin(0, time.Time{})
	defer c.txn.Abort()
	if err := c.load(r); err != nil {
		return err
	}
	c.txn.Commit()
	return nil
}

func (c change) load(r io.Reader) error {
	for table := range schema().Tables {
		must(c.txn.DeleteAll(table, byID))
	}

	in := json.NewDecoder(r)
	in.DisallowUnknownFields()
	for version := 0; ; {
		var l line
		err := in.Decode(&l)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		version = max(version, l.Version)
		switch err := checkFormat(err, version); {
		case err != nil:
			return err
		case l.Job != nil:
			if l.Job.OnTime != nil && l.Job.State != api.Succeeded { // format 3 had it true for one that failed in time
				l.Job.OnTime = new(false)
			}
			c.putJob(*l.Job)
		case l.Host != nil:
			put(c, hosts, *l.Host)
		case l.Token != nil:
			put(c, tokens, *l.Token)
		case l.History != nil:
			put(c, histories, *l.History)
		case l.Image != nil:
			put(c, images, *l.Image)
		case l.Tenant != nil:
			put(c, tenants, *l.Tenant)
		case l.Audit != nil:
			put(c, audit, *l.Audit)
			if version <= 3 && l.Audit.Action == TenantRemoval {
				put(c, removals, Removal{l.Audit.Target, l.Audit.At})
			}
		case l.Removal != nil:
			put(c, removals, *l.Removal)
		case l.Part != nil:
			put(c, parts, *l.Part)
		case l.Offset != nil:
			put(c, offsets, *l.Offset)
		case l.Run != nil:
			put(c, runs, *l.Run)
		case l.Outage != nil:
			put(c, outages, *l.Outage)
		case l.Event != nil:
			put(c, events, *l.Event)
		case l.Day != nil:
			put(c, days, *l.Day)
		case l.End:
			return nil
		}
	}
}
