package transfer

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/jobfile"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/remote"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/render"
)

// UploadInputs uploads each source, and fills in its file's digest.
func (m Mover) UploadInputs(ctx context.Context, sources []jobfile.Source) error {
	return m.storeAll("uploading", sources, m.uploader(ctx))
}

// HashInputs fills in the digests, and uploads nothing.
func (m Mover) HashInputs(sources []jobfile.Source) error {
	return m.storeAll("reading", sources, func(content *io.SectionReader) (api.Blob, error) { return api.CopyBlob(io.Discard, content) })
}

// UploadFile uploads one file of a known size.
func (m Mover) UploadFile(ctx context.Context, path string, size api.Bytes) (api.Blob, error) {
	meter := m.Console.Meter("uploading", size)
	defer meter.Stop()
	return m.uploader(ctx).putFile(path, size, meter)
}

// store takes content, and says which blob it is.
type store func(*io.SectionReader) (api.Blob, error)

func (m Mover) uploader(ctx context.Context) store {
	return func(content *io.SectionReader) (api.Blob, error) {
		return remote.Retry(ctx, func() (api.Blob, error) { return m.Client.Upload(ctx, content) })
	}
}

func (m Mover) storeAll(doing string, sources []jobfile.Source, to store) error {
	var total api.Bytes
	for _, source := range sources {
		total += source.File.Size
	}
	meter := m.Console.Meter(doing, total)
	defer meter.Stop()
	return inParallel(context.Background(), sources, func(_ int, source jobfile.Source) (err error) {
		source.File.Blob, err = to.putSource(source, meter)
		if err != nil {
			return fmt.Errorf("input %s: %w", source.Path, err)
		}
		return nil
	})
}

func (s store) putSource(source jobfile.Source, meter *render.Meter) (api.Blob, error) {
	if source.Content != nil {
		return s.put(source.Content, source.File.Size, meter)
	}
	return s.putFile(source.Path, source.File.Size, meter)
}

func (s store) putFile(path string, size api.Bytes, meter *render.Meter) (api.Blob, error) {
	file, err := os.Open(path)
	if err != nil {
		return api.Blob{}, err
	}
	defer file.Close()
	return s.put(file, size, meter)
}

func (s store) put(content io.ReaderAt, size api.Bytes, meter *render.Meter) (api.Blob, error) {
	return s(io.NewSectionReader(meter.Part().Reading(content), 0, int64(size)))
}
