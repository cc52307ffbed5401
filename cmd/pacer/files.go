package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/api"
)

// unread stands for an input's digest until its content has been read.
var unread = api.Digest("sha256:" + strings.Repeat("0", 64))

// addInputs adds files, and the files below directories, under their base names.
func (d *draft) addInputs(paths []string) error {
	for _, root := range paths {
		absolute, err := filepath.Abs(root)
		if err == nil {
			err = d.addInput(root, filepath.Base(absolute))
		}
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			return fmt.Errorf("input %s: %w", pathErr.Path, pathErr.Err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// addInput follows links. The system ends a loop of them with an error.
func (d *draft) addInput(source, name string) error {
	info, err := os.Stat(source)
	switch {
	case err != nil:
		return err
	case len(d.Inputs) > api.MaxFiles:
		return fmt.Errorf("the inputs are more than %d files; pack them into one", api.MaxFiles)
	case info.Mode().IsRegular():
		file := api.File{Name: name, Blob: api.Blob{Digest: unread, Size: api.Bytes(info.Size())}, Executable: info.Mode()&0o100 != 0}
		d.Inputs, d.sources = append(d.Inputs, file), append(d.sources, source)
		return nil
	case !info.IsDir():
		return fmt.Errorf("input %s is neither a file nor a directory", source)
	}
	entries, err := os.ReadDir(source)
	if err == nil && len(entries) == 0 {
		d.Inputs, d.sources = append(d.Inputs, api.File{Name: name, Blob: api.Blob{Digest: unread}, Directory: true}), append(d.sources, source)
	}
	for _, entry := range entries {
		if err := d.addInput(filepath.Join(source, entry.Name()), path.Join(name, entry.Name())); err != nil {
			return err
		}
	}
	return err
}

// transfers is how many files are moved at once. A small one is mostly waiting.
const transfers = 4

// store takes content, and says which blob it is.
type store func(*io.SectionReader) (api.Blob, error)

func uploader(ctx context.Context, client *api.Client) store {
	return func(r *io.SectionReader) (api.Blob, error) {
		return api.Retry(ctx, briefly, func() (api.Blob, error) { return client.Upload(ctx, r) })
	}
}

// readInputs gives each input its digest, by passing its content to a store.
func (d *draft) readInputs(m *meter, to store) error {
	defer m.stop()
	group, failed := errgroup.WithContext(context.Background())
	group.SetLimit(transfers)
	for _, d := range append([]draft{*d}, d.parts...) {
		for i := 0; i < len(d.sources) && failed.Err() == nil; i++ {
			group.Go(func() (err error) {
				if d.Inputs[i].Blob, err = storeFile(d.sources[i], d.Inputs[i].Size, m, to); err != nil {
					return fmt.Errorf("input %s: %w", d.sources[i], err)
				}
				return nil
			})
		}
	}
	return group.Wait()
}

func storeFile(path string, size api.Bytes, m *meter, to store) (api.Blob, error) {
	file, err := os.Open(path)
	if err != nil {
		return api.Blob{}, err
	}
	defer file.Close()
	return to(io.NewSectionReader(m.part().reading(file), 0, int64(size)))
}

// fetchOutputs writes a job's outputs below dir. No name and no link can lead
// outside it, and a file appears only when it is whole.
func (s *session) fetchOutputs(ctx context.Context, client *api.Client, job api.Job, dir string) error {
	if len(job.Outputs) == 0 {
		return nil
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	m := s.meter("fetching", api.TotalSize(job.Outputs))
	defer m.stop()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(transfers)
	for _, output := range job.Outputs {
		group.Go(func() error {
			part := m.part()
			if _, err := api.Retry(ctx, longer, func() (struct{}, error) {
				return struct{}{}, writeWhole(root, output, func(w io.Writer) error { return client.Output(ctx, job.ID, output, part.writing(w)) })
			}); err != nil {
				return fmt.Errorf("fetching output %s: %w; `pacer job outputs %s` tries again", output.Name, err, job.ID)
			}
			return nil
		})
	}
	return group.Wait()
}

func writeWhole(root *os.Root, f api.File, fill func(io.Writer) error) error {
	mode := fs.FileMode(0o666)
	if f.Directory {
		return root.MkdirAll(f.Name, 0o777)
	}
	if f.Executable {
		mode = 0o777
	}
	if err := root.MkdirAll(path.Dir(f.Name), 0o777); err != nil {
		return err
	}
	partial := path.Join(path.Dir(f.Name), ".pacer-"+rand.Text())
	file, err := root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if err = cmp.Or(fill(file), file.Close()); err == nil {
		err = root.Rename(partial, f.Name)
	}
	if err != nil {
		_ = root.Remove(partial) // err is the one that matters
	}
	return err
}

// checkReplaceable is for a file that is written by a rename, which would replace a device or a pipe too.
func checkReplaceable(path string) error {
	if dir, err := os.Stat(filepath.Dir(path)); path == "" || err != nil || !dir.IsDir() {
		return fmt.Errorf("%q is not a file in a directory that exists", path)
	}
	if there, err := os.Stat(path); err == nil && !there.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; name one", path)
	}
	return nil
}
