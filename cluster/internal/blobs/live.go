package blobs

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/model"
)

// Live holds the logs of attempts that are still running, so that they can be
// followed. It is only a copy: the agent sends again whatever is missing here,
// and stores the whole as a blob at the end.
type Live struct{ dir string }

// OpenLive opens the live logs in a directory.
func OpenLive(dir string) (Live, error) { return Live{dir}, os.MkdirAll(dir, 0o700) }

func (l Live) path(id model.AttemptID, stream api.Stream) string {
	return filepath.Join(l.dir, fmt.Sprintf("%s-%d.%s", id.Series, id.Number, stream))
}

// Append writes data at offset unless that would leave a hole, and returns the
// log's size.
func (l Live) Append(id model.AttemptID, stream api.Stream, offset int64, data []byte) (int64, error) {
	file, err := os.OpenFile(l.path(id, stream), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil || offset > size {
		return size, err
	}
	n, err := file.WriteAt(data, offset)
	return max(size, offset+int64(n)), err
}

// Open returns a log, or an error with fs.ErrNotExist.
func (l Live) Open(id model.AttemptID, stream api.Stream) (Content, error) {
	return os.Open(l.path(id, stream))
}

// Size returns that of a log, or 0 if there is none.
func (l Live) Size(id model.AttemptID, stream api.Stream) api.Bytes {
	info, err := os.Stat(l.path(id, stream))
	if err != nil {
		return 0
	}
	return api.Bytes(info.Size())
}

// LiveLog is one of the logs.
type LiveLog struct {
	Attempt model.AttemptID
	Stream  api.Stream
	Size    api.Bytes
	At      time.Time // when it was last added to
}

var liveName = regexp.MustCompile(`^(.+)-(\d+)\.(stdout|stderr)$`)

// List returns every log.
func (l Live) List() (logs []LiveLog, err error) {
	entries, err := os.ReadDir(l.dir)
	for _, entry := range entries {
		name := liveName.FindStringSubmatch(entry.Name())
		if info, err := entry.Info(); err == nil && name != nil { // or it has just been removed
			number, _ := strconv.Atoi(name[2])
			logs = append(logs, LiveLog{model.AttemptID{Series: api.JobID(name[1]), Number: number}, api.Stream(name[3]), api.Bytes(info.Size()), info.ModTime()})
		}
	}
	return logs, err
}

// Keep drops every log but those that are wanted.
func (l Live) Keep(wanted func(LiveLog) bool) error {
	logs, err := l.List()
	for _, log := range logs {
		if !wanted(log) {
			err = errors.Join(err, os.RemoveAll(l.path(log.Attempt, log.Stream)))
		}
	}
	return err
}
