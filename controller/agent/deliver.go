package agent

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/wait"
)

// deliver stores an outcome's logs and outputs and hands in its result, however long
// the servers refuse them. It reports whether that was done before ctx ended.
func (t *attempt) deliver(ctx context.Context, o outcome) bool {
	d := delivery{servers: t.servers, result: o.Result}
	defer d.close()
	d.addLogs(t.dir)
	if o.Archive > 0 {
		d.giveUp(t.addOutputs(&d, o.Archive))
	}

	defer t.setWaitingFor("")
	trouble := complaint{log: t.log, doing: "handing in its result"}
	var retry backoff
	shownStatus := -1
	for {
		err := d.try(ctx)
		if err != nil && ctx.Err() != nil {
			return false
		}
		trouble.note(err)
		if err == nil {
			return true
		}
		pause := retry.pause(time.Now(), err)
		// A refusal's words may differ at every try, and each change is news to the tenant.
		if time.Since(retry.since) >= notableWait && statusOf(err) != shownStatus {
			shownStatus = statusOf(err)
			t.setWaitingFor(awaited(err))
		}
		wait.For(ctx, pause)
	}
}

// notableWait is how long a result must have been held up before its job says so.
const notableWait = time.Second

// awaited says what a result that has met this failure is waiting for.
func awaited(err error) string {
	switch statusOf(err) {
	case 0:
		return "a server to take its result"
	case http.StatusInsufficientStorage:
		return "room in the blob store for its result"
	}
	return "its result to be stored: " + clip(err.Error())
}

func (t *attempt) setWaitingFor(what string) {
	t.update(func(s *snapshot) { s.waitingFor = what })
}

// delivery is a result on its way to the servers.
type delivery struct {
	servers servers
	result  agentapi.Result // without its logs and outputs
	logs    []*upload       // named by their streams
	outputs []*upload
	opened  []*os.File
}

// upload is a log or an output. Its file has a digest once it has been stored.
type upload struct {
	file    api.File
	content *io.SectionReader
	refusal error // why it can never be stored
}

func (d *delivery) close() {
	for _, file := range d.opened {
		file.Close()
	}
}

// giveUp notes why something is left out of the result, unless why is nil.
func (d *delivery) giveUp(why error) {
	if why != nil {
		d.result.Incomplete = true
		d.result.Reason = "storing its outputs: " + clip(why.Error())
	}
}

func (d *delivery) addLogs(dir string) {
	for _, stream := range streams {
		file, content, err := openWhole(logFile(dir, stream))
		if err != nil {
			d.giveUp(err)
			continue
		}
		d.opened = append(d.opened, file)
		if content.Size() > 0 {
			d.logs = append(d.logs, &upload{file: api.File{Name: string(stream)}, content: content})
		}
	}
}

// addOutputs adds to d as many outputs as can be read from the guest's archive.
func (t *attempt) addOutputs(d *delivery, archiveSize int64) error {
	file, outbox, err := t.openOutbox()
	if err != nil {
		return err
	}
	d.opened = append(d.opened, file)
	archive := io.NewSectionReader(outbox, 0, min(archiveSize, outbox.Size()))
	return readOutbox(archive, t.snapshot().Spec.Outputs, func(f api.File, content *io.SectionReader) {
		d.outputs = append(d.outputs, &upload{file: f, content: content})
	})
}

// try stores what has yet to be stored, and hands in the result. After a failure
// it leaves d ready for another try.
func (d *delivery) try(ctx context.Context) error {
	if err := d.store(ctx); err != nil {
		return err
	}
	d.logs = d.dropRefused(d.logs)
	d.outputs = d.dropRefused(d.outputs)

	err := d.servers.Finish(ctx, d.fullResult())
	switch statusOf(err) {
	case http.StatusUnprocessableEntity: // a blob was collected before a result referred to it
		for _, u := range slices.Concat(d.logs, d.outputs) {
			u.file.Blob = api.Blob{}
		}
	case http.StatusRequestEntityTooLarge:
		d.outputs = d.outputs[:len(d.outputs)*9/10]
		d.giveUp(fmt.Errorf("their list is too long for the server, so only the first %d are kept", len(d.outputs)))
	}
	return err
}

// store begins no further upload once one has failed for a reason that may pass. Only
// a file's size is held against it for good: even a 404 may be a store that is not mounted.
func (d *delivery) store(ctx context.Context) error {
	uploads, failed := errgroup.WithContext(ctx)
	uploads.SetLimit(4)
	for _, u := range slices.Concat(d.logs, d.outputs) {
		if u.file.Digest != "" || u.refusal != nil {
			continue
		}
		uploads.Go(func() error {
			if failed.Err() != nil {
				return failed.Err()
			}
			blob, err := d.servers.Store(ctx, d.result.Job, u.content)
			switch {
			case err == nil:
				u.file.Blob = blob
			case statusOf(err) == http.StatusRequestEntityTooLarge:
				u.refusal = fmt.Errorf("%q, of %s, is too large: %w", u.file.Name, api.Bytes(u.content.Size()), err)
			default:
				return err
			}
			return nil
		})
	}
	return uploads.Wait()
}

func (d *delivery) dropRefused(uploads []*upload) []*upload {
	for _, u := range uploads {
		d.giveUp(u.refusal)
	}
	return slices.DeleteFunc(uploads, func(u *upload) bool { return u.refusal != nil })
}

func (d *delivery) fullResult() agentapi.Result {
	result := d.result
	result.Logs = map[api.Stream]api.Blob{}
	for _, log := range d.logs {
		result.Logs[api.Stream(log.file.Name)] = log.file.Blob
	}
	for _, output := range d.outputs {
		result.Outputs = append(result.Outputs, output.file)
	}
	slices.SortFunc(result.Outputs, func(a, b api.File) int { return strings.Compare(a.Name, b.Name) })
	return result
}

func (t *attempt) openOutbox() (*os.File, *io.SectionReader, error) {
	dir, err := t.driver.Dir(t.name)
	if err != nil {
		return nil, nil, err
	}
	return openWhole(filepath.Join(dir, outboxFile))
}

func openWhole(path string) (*os.File, *io.SectionReader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, nil, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	return file, io.NewSectionReader(file, 0, size), err
}
