package jobfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/vmimages/protocol"
)

// PendingDigest stands for a file's digest until its content has been read.
var PendingDigest = api.Digest("sha256:" + strings.Repeat("0", 64))

// stdinName is the input that holds a job's stdin.
const stdinName = ".pacer-stdin"

// Source says where an input's content is on this machine.
type Source struct {
	File    *api.File // in the draft's spec, so that its digest can be filled in
	Path    string
	Content io.ReaderAt // if it is not a file's at Path: stdin, or a link's target
}

// Sources returns one for each input of the job and of its stages.
func (d *Draft) Sources() (all []Source) {
	for i, source := range d.sources {
		source.File = &d.Inputs[i]
		all = append(all, source)
	}
	for _, stage := range d.stages {
		all = append(all, stage.Sources()...)
	}
	return all
}

// SetStdin gives the program size bytes of content as its stdin.
func (d *Draft) SetStdin(content io.ReaderAt, size api.Bytes) error {
	if size > api.MaxFileBytes {
		return fmt.Errorf("stdin is larger than the limit of %s for all inputs together", api.MaxFileBytes)
	}
	d.Stdin = stdinName
	d.addInput(api.File{Name: stdinName, Blob: api.Blob{Digest: PendingDigest, Size: size}}, Source{Path: "stdin", Content: content})
	return d.Validate()
}

// addInputs adds a file, or what is below a directory, under its base name. A link
// that is named itself is always followed.
func (d *Draft) addInputs(source string) error {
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
			d.Skipped = append(d.Skipped, fmt.Sprintf("input %s is left out: %v", e.Path, err))
		case err != nil:
			return fmt.Errorf("input %s: %w", e.Path, err)
		case len(d.Inputs) == api.MaxFiles:
			return fmt.Errorf("the inputs are more than %d files; pack them into one", api.MaxFiles)
		default:
			d.addInput(inputOf(e), sourceOf(e))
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
	target, linkErr := os.Readlink(filepath.Clean(source))
	switch {
	case errors.Is(err, fs.ErrNotExist) && linkErr == nil:
		return fmt.Errorf("input %s is a link to %s, which leads to nothing", source, target)
	case err != nil:
		return fmt.Errorf("input %s: %w", source, errors.Unwrap(err))
	case !info.Mode().IsRegular() && !info.IsDir():
		return fmt.Errorf("input %s is neither a file nor a directory; to send a stream, pipe it in and add --stdin", source)
	}
	return nil
}

func inputOf(e protocol.Entry) api.File {
	file := api.File{Name: e.Name, Blob: api.Blob{Digest: PendingDigest}}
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

func sourceOf(e protocol.Entry) Source {
	if e.Target != "" {
		return Source{Path: e.Path, Content: strings.NewReader(e.Target)}
	}
	return Source{Path: e.Path}
}

func (d *Draft) addInput(file api.File, source Source) {
	d.Inputs = append(d.Inputs, file)
	d.sources = append(d.sources, source)
}
