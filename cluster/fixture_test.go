package cluster_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"
	"hash/crc64"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cluster/internal/auth"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/join"
)

// fixture is what the release that stored format 3 left behind, unpacked. testdata/format3/record.sh makes them.
//
// Deadlines pass, tokens expire and old jobs are forgotten. So every date in it is moved on by the whole days
// since it was made, and it is always less than a day old. Nothing else in it is changed.
type fixture struct {
	recording
	dataDir  string
	snapshot []byte      // an operator's
	commands []*raft.Log // the entries of its log that are not Raft's own
	days     int         // that its dates are moved by
}

// recording is what the release was told, and what it answered.
type recording struct {
	At      time.Time
	Tokens  map[string]string              // secrets, by name
	Reports map[api.HostID]agentapi.Report // the last of each host in service
	Keyed   []struct {
		Key  string
		ID   api.JobID
		Spec api.JobSpec
	}
	Plans []struct {
		Spec       api.JobSpec
		Prediction api.Prediction
	}
	Answers []answer
}

// answer is one to a GET, from a server that had just started and had heard from no host.
type answer struct {
	Token, Path string
	Status      int
	Body        string
}

func unpackFixture(t *testing.T, name string) *fixture {
	t.Helper()
	archive, err := zip.OpenReader(filepath.Join("testdata", "format3", name+".zip"))
	check(t, err)
	defer archive.Close()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, archive))

	f := &fixture{dataDir: filepath.Join(dir, "data")}
	text := readFile(t, dir, "recording.json")
	var made struct{ At time.Time }
	check(t, json.Unmarshal(text, &made))
	f.days = int(time.Since(made.At) / (24 * time.Hour))
	check(t, json.Unmarshal(f.redate(text), &f.recording))
	f.snapshot = f.redateGzipped(t, readFile(t, dir, "snapshot.gz"))
	f.redateLog(t)
	f.redateSnapshots(t)
	return f
}

func readFile(t *testing.T, path ...string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return data
}

// datesByLayout finds the dates that begin JSON strings: times, and the keys that sort by time.
var datesByLayout = map[string]*regexp.Regexp{
	`"2006-01-02`: regexp.MustCompile(`"2\d{3}-\d\d-\d\d`),
	`"20060102`:   regexp.MustCompile(`"2\d{7}(T\d{6}\.|\d{6}[- ])`),
}

func (f *fixture) redate(text []byte) []byte {
	for layout, dates := range datesByLayout {
		text = dates.ReplaceAllFunc(text, func(match []byte) []byte {
			date, err := time.Parse(layout, string(match[:len(layout)]))
			if err != nil {
				panic(err)
			}
			return append(date.AddDate(0, 0, f.days).AppendFormat(nil, layout), match[len(layout):]...)
		})
	}
	return text
}

func (f *fixture) redateGzipped(t *testing.T, packed []byte) []byte {
	in, err := gzip.NewReader(bytes.NewReader(packed))
	check(t, err)
	text, err := io.ReadAll(in)
	check(t, err)
	var repacked bytes.Buffer
	out := gzip.NewWriter(&repacked)
	_, err = out.Write(f.redate(text))
	check(t, err)
	check(t, out.Close())
	return repacked.Bytes()
}

func (f *fixture) redateLog(t *testing.T) {
	log, err := raftboltdb.NewBoltStore(filepath.Join(f.dataDir, "raft", "log.db"))
	check(t, err)
	defer log.Close()
	last, err := log.LastIndex()
	check(t, err)
	for index := range last {
		entry := new(raft.Log)
		check(t, log.GetLog(index+1, entry))
		if entry.Type == raft.LogCommand {
			entry.Data = f.redate(entry.Data)
			entry.Extensions = binary.BigEndian.AppendUint32(nil, crc32.ChecksumIEEE(entry.Data))
			f.commands = append(f.commands, entry)
		}
	}
	check(t, log.StoreLogs(f.commands))
}

func (f *fixture) redateSnapshots(t *testing.T) {
	snapshots, err := filepath.Glob(filepath.Join(f.dataDir, "raft", "snapshots", "*"))
	check(t, err)
	for _, dir := range snapshots {
		var meta struct {
			raft.SnapshotMeta
			CRC []byte
		}
		check(t, json.Unmarshal(readFile(t, dir, "meta.json"), &meta))
		content := f.redate(readFile(t, dir, "state.bin"))
		meta.CRC = binary.BigEndian.AppendUint64(nil, crc64.Checksum(content, crc64.MakeTable(crc64.ECMA)))
		text, err := json.Marshal(meta)
		check(t, err)
		check(t, os.WriteFile(filepath.Join(dir, "meta.json"), text, 0o600))
		check(t, os.WriteFile(filepath.Join(dir, "state.bin"), content, 0o600))
	}
}

// hostClient returns a client for one of f's hosts. Its certificate is new, since the one that it had expires.
func (f *fixture) hostClient(t *testing.T, host api.HostID, addresses []string) *agentapi.Client {
	t.Helper()
	authority, err := auth.ParseAuthority(string(readFile(t, f.dataDir, "ca.pem")))
	check(t, err)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	check(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	certificate, err := authority.CertifyHost(string(host), public, time.Now().Add(time.Hour))
	check(t, err)
	client, err := agentapi.NewClient(agentapi.Identity{
		Host: host, Addresses: addresses, Pin: authority.Pin(), KeyPair: certificate + join.PEM("PRIVATE KEY", private),
	})
	check(t, err)
	t.Cleanup(client.Close)
	return client
}
