package commands

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// unread stands for an input's digest until its content has been read.
var unread = api.Digest("sha256:" + strings.Repeat("0", 64))

// addInputs adds a file, or what is below a directory, under its base name. A link
// that is named itself is always followed.
func (d *draft) addInputs(source string) error {
	if err := checkInput(source); err != nil {
		return err
	}
	absolute, err := filepath.Abs(source)
	if err != nil {
		return err
	}
	name := filepath.Base(absolute)
	for e, err := range (protocol.Tree{Roots: map[string]string{name: source}}).Walk(name) {
		switch {
		case errors.Is(err, protocol.ErrSpecial):
			d.skipped = append(d.skipped, fmt.Sprintf("input %s is left out: %v", e.Path, err))
		case err != nil:
			return fmt.Errorf("input %s: %w", e.Path, err)
		case len(d.Inputs) == api.MaxFiles:
			return fmt.Errorf("the inputs are more than %d files; pack them into one", api.MaxFiles)
		default:
			d.addInput(inputOf(e), e.Path)
		}
	}
	return nil
}

// checkInput says why a path that the user has named cannot be sent.
func checkInput(source string) error {
	if source == "" {
		return errors.New("the path of an input is empty")
	}
	info, err := os.Stat(source)
	target, notLink := os.Readlink(filepath.Clean(source))
	switch {
	case errors.Is(err, fs.ErrNotExist) && notLink == nil:
		return fmt.Errorf("input %s is a link to %s, which leads to nothing", source, target)
	case err != nil:
		return fmt.Errorf("input %s: %w", source, errors.Unwrap(err))
	case !info.Mode().IsRegular() && !info.IsDir():
		return fmt.Errorf("input %s is neither a file nor a directory; to send a stream, pipe it in and add --stdin", source)
	}
	return nil
}

func inputOf(e protocol.Entry) api.File {
	file := api.File{Name: e.Name, Blob: api.Blob{Digest: unread}}
	switch {
	case e.Target != "":
		file.Link = true
		file.Size = api.Bytes(len(e.Target))
	case e.Info.IsDir():
		file.Directory = true
	default:
		file.Executable = e.Info.Mode()&0o100 != 0
		file.Size = api.Bytes(e.Info.Size())
	}
	return file
}

func (d *draft) addInput(file api.File, source string) {
	d.Inputs = append(d.Inputs, file)
	d.sources = append(d.sources, source)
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
			group.Go(func() error {
				blob, err := d.storeInput(d.Inputs[i], d.sources[i], m, to)
				if err != nil {
					return fmt.Errorf("input %s: %w", d.sources[i], err)
				}
				d.Inputs[i].Blob = blob
				return nil
			})
		}
	}
	return group.Wait()
}

func (d *draft) storeInput(input api.File, source string, m *meter, to store) (api.Blob, error) {
	switch {
	case input.Name == d.Stdin:
		return to(io.NewSectionReader(m.part().reading(d.stdin), 0, int64(input.Size)))
	case input.Link:
		target, err := os.Readlink(source)
		if err != nil {
			return api.Blob{}, err
		}
		return to(io.NewSectionReader(m.part().reading(strings.NewReader(target)), 0, int64(len(target))))
	}
	return storeFile(source, input.Size, m, to)
}

func storeFile(path string, size api.Bytes, m *meter, to store) (api.Blob, error) {
	file, err := os.Open(path)
	if err != nil {
		return api.Blob{}, err
	}
	defer file.Close()
	return to(io.NewSectionReader(m.part().reading(file), 0, int64(size)))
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
