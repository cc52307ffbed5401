package blobs

import (
	"cmp"
	"context"
	"time"

	"github.com/minio/minio-go/v7"
)

// sweepTimeout bounds how long abandoned uploads hold up a listing of blobs.
const sweepTimeout = 30 * time.Second

// dropAbandoned does what it can: the store works without it, and many keys lack
// the permissions that it needs. It warns once, and not again until it has succeeded.
func (s *s3) dropAbandoned(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, sweepTimeout)
	defer cancel()
	err := s.sweep(limited, time.Now().Add(-abandonedAfter))
	if ctx.Err() != nil {
		return
	}
	wasFailing := s.sweepFailing.Swap(err != nil)
	if err != nil && !wasFailing {
		s.log.Warn("abandoned uploads cannot be dropped, so their parts may take up room; "+
			"check that the key has s3:ListBucketMultipartUploads and s3:AbortMultipartUpload, or give the bucket a lifecycle rule that aborts them",
			"store", s.name, "error", err)
	}
}

// sweep aborts the uploads begun before t, whose parts S3 would keep for ever.
// One that cannot be aborted does not keep it from the rest.
func (s *s3) sweep(ctx context.Context, t time.Time) error {
	var failure error
	var page minio.ListMultipartUploadsResult
	for more := true; more; more = page.IsTruncated {
		var err error
		page, err = s.core.ListMultipartUploads(ctx, s.bucket, s.prefix, page.NextKeyMarker, page.NextUploadIDMarker, "", 1000)
		if err != nil {
			return err
		}
		for _, upload := range page.Uploads {
			if _, ours := s.key(upload.Key); !ours {
				continue
			}
			if err := s.abortIfBefore(ctx, upload, t); err != nil && minio.ToErrorResponse(err).Code != minio.NoSuchUpload {
				failure = cmp.Or(failure, err)
			}
		}
	}
	return failure
}

func (s *s3) abortIfBefore(ctx context.Context, upload minio.ObjectMultipartInfo, t time.Time) error {
	begun := upload.Initiated
	// SeaweedFS gives times only for parts. An upload with none takes no room.
	if begun.IsZero() {
		parts, err := s.core.ListObjectParts(ctx, s.bucket, upload.Key, upload.UploadID, 0, 1)
		if err != nil || len(parts.ObjectParts) == 0 {
			return err
		}
		begun = parts.ObjectParts[0].LastModified
	}
	if begun.IsZero() || !begun.Before(t) {
		return nil
	}
	return s.core.AbortMultipartUpload(ctx, s.bucket, upload.Key, upload.UploadID)
}
