package storage

import (
	"context"
	"io"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/vmimages"
)

// WriteData writes the disk of a data set, fetching each piece straight to its place.
func WriteData(ctx context.Context, disk *os.File, pieces []api.File, fetch func(context.Context, api.Blob, io.Writer) error) error {
	const atOnce = 4
	whole := api.DataPush{Pieces: pieces}.Files()
	files := make([]vmimages.DataFile, len(whole))
	for i, f := range whole {
		files[i] = vmimages.DataFile{Name: f.Name, Size: int64(f.Size), Executable: f.Executable, Directory: f.Directory, Link: f.Link}
	}
	offsets, err := vmimages.MakeDataDisk(disk, files)
	if err != nil {
		return err
	}
	fetches, ctx := errgroup.WithContext(ctx)
	fetches.SetLimit(atOnce)
	file := 0
	for _, piece := range pieces {
		if piece.Name != files[file].Name {
			file++
		}
		to := io.NewOffsetWriter(disk, offsets[file])
		offsets[file] += int64(piece.Size)
		if piece.Size > 0 && !files[file].Directory {
			fetches.Go(func() error { return fetch(ctx, piece.Blob, to) })
		}
	}
	return fetches.Wait()
}
