package blobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/pacer-vm/pacer/api"
)

// probeTimeout bounds how long a server takes to say that its store is unusable.
const probeTimeout = 10 * time.Second

// s3 is a store in a bucket.
type s3 struct {
	core           *minio.Core
	bucket, prefix string
	name           string // for the operator's messages
	spool          spool
	log            *slog.Logger
	sweepFailing   atomic.Bool // the last attempt to drop abandoned uploads failed
}

func openS3(ctx context.Context, c s3Config, spoolDir string) (Store, error) {
	core, err := c.connect()
	if err != nil {
		return nil, fmt.Errorf("the blob store's endpoint cannot be used: %w", err)
	}
	s := &s3{
		core: core, bucket: c.bucket, prefix: c.prefix,
		name:  fmt.Sprintf("bucket %s at %s", c.bucket, c.endpoint),
		spool: spool(spoolDir),
		log:   slog.Default(),
	}
	if err := s.spool.prepare(); err != nil {
		return nil, fmt.Errorf("blobs cannot be spooled in %q; give a directory that this user can write: %w", spoolDir, err)
	}
	// A server must start on a full store, to be able to free some of it.
	if err := s.probe(ctx); err != nil && !errors.Is(err, syscall.ENOSPC) {
		return nil, s.forOperator(err)
	}
	return s, nil
}

func (s *s3) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	// Some stores make a bucket on the first write, which would hide a typing mistake.
	if exists, err := s.core.BucketExists(ctx, s.bucket); err != nil {
		return explain("looking for blobs", err)
	} else if !exists {
		return fmt.Errorf("there is no %s; create it, or correct the blob store's URL", s.name)
	}
	const text = "probe"
	blob, err := api.CopyBlob(io.Discard, strings.NewReader(text))
	if err != nil {
		return err
	}
	return s.upload(ctx, System, blob, strings.NewReader(text))
}

func (s *s3) object(key Key) string { return s.prefix + shelf(key.Tenant) + "/" + key.hex() }

// key is the inverse of object. It is false for what Before must not list.
func (s *s3) key(object string) (Key, bool) {
	key := keyOf(rootTenant, path.Base(object))
	if rest, ok := strings.CutPrefix(object, s.prefix+"tenants/"); ok {
		key.Tenant, _, _ = strings.Cut(rest, "/")
	}
	return key, key.collectable() && s.object(key) == object
}

func (s *s3) Put(ctx context.Context, tenant string, content io.Reader) (api.Blob, error) {
	if err := checkTenant(tenant); err != nil {
		return api.Blob{}, err
	}
	file, err := s.spool.create()
	if err != nil {
		return api.Blob{}, fmt.Errorf("receiving a blob: %w", err)
	}
	defer file.Close()
	// With no name, it cannot outlive a crash.
	if err := os.Remove(file.Name()); err != nil {
		return api.Blob{}, fmt.Errorf("receiving a blob: %w", err)
	}
	blob, err := api.CopyBlob(sparing(file, tenant), content)
	if err != nil {
		return api.Blob{}, fmt.Errorf("receiving a blob: %w", err)
	}
	if err := s.upload(ctx, tenant, blob, file); err != nil {
		return api.Blob{}, err
	}
	return blob, nil
}

// upload takes a ReaderAt since minio-go buffers whole parts of any other reader.
func (s *s3) upload(ctx context.Context, tenant string, blob api.Blob, content io.ReaderAt) error {
	// When one part fails, the workers for the others wait until ctx ends.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	size := int64(blob.Size)
	_, err := s.core.Client.PutObject(ctx, s.bucket, s.object(Key{tenant, blob.Digest}),
		io.NewSectionReader(content, 0, size), size, minio.PutObjectOptions{})
	return explain("storing a blob", err)
}

func (s *s3) stat(ctx context.Context, key Key) (minio.ObjectInfo, error) {
	if err := key.check(); err != nil {
		return minio.ObjectInfo{}, err
	}
	info, err := s.core.StatObject(ctx, s.bucket, s.object(key), minio.StatObjectOptions{})
	return info, explain("looking for "+string(key.Digest), err)
}

func (s *s3) Open(ctx context.Context, key Key) (Content, error) {
	info, err := s.stat(ctx, key)
	if err != nil {
		return nil, err
	}
	d := &download{ctx: ctx, store: s, key: key, size: info.Size}
	return struct {
		*io.SectionReader
		io.Closer
	}{io.NewSectionReader(d, 0, d.size), d}, nil
}

func (s *s3) Has(ctx context.Context, tenant string, blob api.Blob) (bool, error) {
	info, err := s.stat(ctx, Key{tenant, blob.Digest})
	return err == nil && api.Bytes(info.Size) == blob.Size, unlessAbsent(err)
}

// storedBefore allows for S3 rounding its times down to the second.
func storedBefore(info minio.ObjectInfo, t time.Time) bool {
	return !info.LastModified.Truncate(time.Second).Add(time.Second).After(t)
}

func (s *s3) Before(ctx context.Context, t time.Time) ([]Key, error) {
	var old []Key
	for info := range s.core.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: s.prefix, Recursive: true}) {
		if info.Err != nil {
			return nil, explain("listing blobs", info.Err)
		}
		if key, ok := s.key(info.Key); ok && storedBefore(info, t) {
			old = append(old, key)
		}
	}
	// The listing stops without a word when ctx ends.
	if err := ctx.Err(); err != nil {
		return nil, explain("listing blobs", err)
	}
	s.dropAbandoned(ctx)
	return old, nil
}

// Remove can lose a blob that is stored again between its two requests. S3's
// conditional delete is no help: it goes by the ETag, which is then the same.
func (s *s3) Remove(ctx context.Context, key Key, since time.Time) error {
	if info, err := s.stat(ctx, key); err != nil || !storedBefore(info, since) {
		return unlessAbsent(err)
	}
	err := s.core.RemoveObject(ctx, s.bucket, s.object(key), minio.RemoveObjectOptions{})
	return unlessAbsent(explain("removing "+string(key.Digest), err))
}
