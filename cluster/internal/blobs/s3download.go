package blobs

import (
	"context"
	"io"
	"sync"

	"github.com/minio/minio-go/v7"
)

// download reads an object, with one request for each run of consecutive reads.
// Unlike minio.Object it outlasts a broken connection, as when the store hangs
// up on a slow reader.
type download struct {
	ctx   context.Context
	store *s3
	key   Key
	size  int64

	mu   sync.Mutex
	body io.ReadCloser // the rest of the object from next, or nil
	next int64
}

// ReadAt relies on an io.SectionReader to keep it within the object.
func (d *download) ReadAt(p []byte, offset int64) (n int, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if offset != d.next {
		d.hangUp()
	}
	d.next = offset
	for n < len(p) {
		fresh := d.body == nil
		if fresh {
			if err := d.request(); err != nil {
				return n, explain("reading "+string(d.key.Digest), err)
			}
		}
		got, err := io.ReadFull(d.body, p[n:])
		n += got
		d.next += int64(got)
		if err == nil {
			break
		}
		d.hangUp()
		if fresh && got == 0 {
			if err == io.EOF {
				err = io.ErrUnexpectedEOF
			}
			return n, explain("reading "+string(d.key.Digest), err)
		}
	}
	return n, nil
}

func (d *download) request() (err error) {
	var options minio.GetObjectOptions
	if err := options.SetRange(d.next, d.size-1); err != nil {
		return err
	}
	d.body, _, _, err = d.store.core.GetObject(d.ctx, d.store.bucket, d.store.object(d.key), options)
	return err
}

func (d *download) hangUp() {
	if d.body != nil {
		d.body.Close()
		d.body = nil
	}
}

func (d *download) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hangUp()
	return nil
}
