package agent

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/agentapi"
	"github.com/pacer-vm/pacer/internal/wait"
)

// deliver stores an outcome's blobs and hands in its result. It reports whether
// that was done before ctx ended.
func (t *attempt) deliver(ctx context.Context, o outcome) bool {
	result := o.Result
	if err := t.upload(ctx, &result, o.Archive); err != nil {
		// The exit status is worth having even so.
		result.Incomplete, result.Reason = true, "storing its outputs: "+clip(err.Error())
	}
	for trouble := (complaint{log: t.log, doing: "handing in its result"}); ctx.Err() == nil; wait.For(ctx, retryEvery) {
		err := t.servers.Finish(ctx, result)
		if err == nil {
			return true
		}
		if rejection, ok := errors.AsType[*api.Error](err); ok && (rejection.Status == http.StatusUnprocessableEntity || rejection.Status == http.StatusRequestEntityTooLarge) {
			result.Outputs, result.Logs, result.Incomplete, result.Reason = nil, nil, true, "storing its outputs: "+clip(err.Error())
		}
		if ctx.Err() == nil {
			trouble.note(err)
		}
	}
	return false
}

// upload fills in a result's logs and outputs, as many as can be stored.
func (t *attempt) upload(ctx context.Context, result *agentapi.Result, archive int64) error {
	var uploads errgroup.Group
	uploads.SetLimit(4)
	var mu sync.Mutex
	send := func(content *io.SectionReader, keep func(api.Blob)) {
		uploads.Go(func() error {
			return persist(ctx, func() error {
				blob, err := t.servers.Store(ctx, t.id.Job, content)
				if err == nil {
					mu.Lock()
					defer mu.Unlock()
					keep(blob)
				}
				return err
			})
		})
	}

	var faults []error
	result.Logs = map[api.Stream]api.Blob{}
	for _, stream := range streams {
		file, content, err := openWhole(logFile(t.dir, stream))
		if err != nil {
			faults = append(faults, err)
			continue
		}
		defer file.Close()
		if content.Size() > 0 {
			send(content, func(b api.Blob) { result.Logs[stream] = b })
		}
	}
	if archive > 0 {
		file, outbox, err := t.openOutbox()
		if err == nil {
			defer file.Close()
			err = readOutbox(io.NewSectionReader(outbox, 0, min(archive, outbox.Size())), t.snapshot().Spec.Outputs, func(f api.File, content *io.SectionReader) {
				send(content, func(b api.Blob) {
					f.Blob = b
					result.Outputs = append(result.Outputs, f)
				})
			})
		}
		faults = append(faults, err)
	}
	err := cmp.Or(append(faults, uploads.Wait())...)
	slices.SortFunc(result.Outputs, func(a, b api.File) int { return strings.Compare(a.Name, b.Name) })
	return err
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
