package transfer

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/remote"
)

// replaceOutputs leaves what is in dir as it was if it fails.
func (m Mover) replaceOutputs(ctx context.Context, id api.JobID, outputs []*output, dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, o := range outputs {
		o.chooseStaging(root)
		defer func() { _ = root.RemoveAll(o.staging) }() // it has content only after an error, which is the one that matters
	}
	if err := m.download(ctx, id, root, outputs); err != nil {
		return err
	}
	if err := putInPlace(root, outputs, id); err != nil {
		return err
	}
	for _, o := range outputs {
		if o.previous != "" && !o.discardPrevious(root) {
			m.Console.Say("%s is replaced; the earlier one is kept as %s, since it holds what this job did not write",
				filepath.Join(dir, o.name), filepath.Join(dir, o.previous))
		}
	}
	return nil
}

// download writes each output under its staging name. Every directory is made before
// any link, so nothing is written through one.
func (m Mover) download(ctx context.Context, id api.JobID, root *os.Root, outputs []*output) error {
	var total api.Bytes
	for _, o := range outputs {
		total += api.TotalSize(o.files)
		for _, file := range o.files {
			if err := root.MkdirAll(path.Dir(o.staged(file)), 0o777); err != nil {
				return fmt.Errorf("fetching output %s: %w", file.Name, err)
			}
		}
	}
	meter := m.Console.Meter("fetching", total)
	defer meter.Stop()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxParallel)
	for _, o := range outputs {
		for _, file := range o.files {
			group.Go(func() error {
				part := meter.Part()
				fill := func(w io.Writer) error { return m.Client.Output(ctx, id, file, part.Writing(w)) }
				_, err := api.Retry(ctx, remote.LongRetryWindow, func() (struct{}, error) { return struct{}{}, create(root, o.staged(file), file, fill) })
				if err != nil {
					return fmt.Errorf("fetching output %s: %w", file.Name, err)
				}
				return nil
			})
		}
	}
	return group.Wait()
}

// create makes a file, a directory or a link where there is none, and leaves none if it fails.
func create(root *os.Root, name string, f api.File, fill func(io.Writer) error) error {
	mode := fs.FileMode(0o666)
	switch {
	case f.Directory:
		return root.Mkdir(name, 0o777)
	case f.Link:
		return createLink(root, name, f, fill)
	case f.Executable:
		mode = 0o777
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if err := cmp.Or(fill(file), file.Close()); err != nil {
		_ = root.Remove(name) // err is the one that matters
		return err
	}
	return nil
}

func createLink(root *os.Root, name string, f api.File, fill func(io.Writer) error) error {
	if f.Size > api.MaxPathBytes {
		return fmt.Errorf("it is a link whose target has %d bytes", f.Size)
	}
	var target strings.Builder
	if err := fill(&target); err != nil {
		return err
	}
	return root.Symlink(target.String(), name)
}
