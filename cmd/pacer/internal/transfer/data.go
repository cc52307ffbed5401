package transfer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/restic/chunker"
	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/jobfile"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/remote"
	"github.com/pacer-vm/pacer/cmd/pacer/internal/render"
)

// A file is cut into pieces where its content says, so bytes that are put in or taken out change only the
// pieces around them. Other numbers here would have every data set sent once more.
const (
	smallestPiece, largestPiece             = 256 << 10, 4 << 20
	pieceBits                               = 19 // a piece ends on average 2^19 bytes past the smallest
	polynomial                  chunker.Pol = 0x3da3358b4dc173
)

// piece is a part of a file, and where it is on this machine.
type piece struct {
	api.Blob
	source jobfile.Source
	offset int64
}

// UploadData uploads those pieces of some files that the cluster lacks. It returns all their pieces, and how much it has sent.
func (m Mover) UploadData(ctx context.Context, name string, sources []jobfile.Source) (push api.DataPush, sent api.Bytes, err error) {
	push.Name = name
	for _, source := range sources {
		push.Pieces = append(push.Pieces, *source.File)
	}
	if err := push.Validate(); err != nil { // before the files are read
		return push, 0, err
	}
	pieces, err := m.cutAll(ctx, sources, api.TotalSize(push.Pieces))
	if err != nil {
		return push, 0, err
	}
	push.Pieces = make([]api.File, len(pieces))
	for i, p := range pieces {
		push.Pieces[i] = *p.source.File
		push.Pieces[i].Blob = p.Blob
	}
	missing, err := m.missing(ctx, pieces)
	if err != nil {
		return push, 0, err
	}
	for _, p := range missing {
		sent += p.Size
	}
	meter := m.Console.Meter("uploading", sent)
	defer meter.Stop()
	return push, sent, inParallel(ctx, missing, func(_ int, p piece) error { return m.uploadPiece(ctx, p, meter) })
}

func (m Mover) cutAll(ctx context.Context, sources []jobfile.Source, total api.Bytes) ([]piece, error) {
	meter := m.Console.Meter("reading", total)
	defer meter.Stop()
	pieces := make([][]piece, len(sources))
	err := inParallel(ctx, sources, func(i int, source jobfile.Source) error {
		return withContent(source, func(content io.ReaderAt) (err error) {
			pieces[i], err = cut(ctx, source, meter.Part().Reading(content))
			return err
		})
	})
	return slices.Concat(pieces...), err
}

func cut(ctx context.Context, source jobfile.Source, content io.ReaderAt) (pieces []piece, err error) {
	whole := io.NewSectionReader(content, 0, int64(source.File.Size))
	if whole.Size() <= smallestPiece {
		blob, err := api.CopyBlob(io.Discard, whole)
		return []piece{{blob, source, 0}}, err
	}
	cutter, buffer := chunker.NewWithBoundaries(whole, polynomial, smallestPiece, largestPiece), make([]byte, 0, smallestPiece)
	cutter.SetAverageBits(pieceBits)
	for ctx.Err() == nil {
		chunk, err := cutter.Next(buffer)
		if errors.Is(err, io.EOF) {
			return pieces, nil
		} else if err != nil {
			return nil, err
		}
		blob, _ := api.CopyBlob(io.Discard, bytes.NewReader(chunk.Data)) // neither can fail
		pieces, buffer = append(pieces, piece{blob, source, int64(chunk.Start)}), chunk.Data
	}
	return nil, ctx.Err()
}

// missing returns one piece for each blob that the cluster lacks.
func (m Mover) missing(ctx context.Context, pieces []piece) (missing []piece, _ error) {
	const batch = 2000
	var blobs []api.Blob
	byBlob := map[api.Blob]piece{}
	for _, p := range pieces {
		if _, seen := byBlob[p.Blob]; !seen {
			byBlob[p.Blob], blobs = p, append(blobs, p.Blob)
		}
	}
	for some := range slices.Chunk(blobs, batch) {
		lacked, err := remote.Retry(ctx, func() ([]api.Blob, error) { return m.Client.MissingBlobs(ctx, some) })
		if err != nil {
			return nil, err
		}
		for _, blob := range lacked {
			missing = append(missing, byBlob[blob])
		}
	}
	return missing, nil
}

func (m Mover) uploadPiece(ctx context.Context, p piece, meter *render.Meter) error {
	return withContent(p.source, func(content io.ReaderAt) error {
		blob, err := m.uploader(ctx).put(io.NewSectionReader(content, p.offset, int64(p.Size)), p.Size, meter)
		if err == nil && blob != p.Blob {
			err = errors.New("it changed while it was being sent; push again")
		}
		return err
	})
}

// withContent names the source in any error.
func withContent(source jobfile.Source, use func(io.ReaderAt) error) (err error) {
	content := source.Content
	if content == nil {
		file, err := os.Open(source.Path)
		if err != nil {
			return err
		}
		defer file.Close()
		content = file
	}
	if err := use(content); err != nil {
		return fmt.Errorf("%s: %w", source.Path, err)
	}
	return nil
}

// inParallel starts no more calls once one has failed.
func inParallel[Item any](ctx context.Context, items []Item, do func(int, Item) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(maxParallel)
	for i := 0; i < len(items) && running.Err() == nil; i++ {
		group.Go(func() error { return do(i, items[i]) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
