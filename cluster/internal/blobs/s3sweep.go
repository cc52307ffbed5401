package blobs

import (
	"context"
	"time"

	"github.com/minio/minio-go/v7"
)

// sweep aborts the uploads begun before t, whose parts S3 would keep for ever.
func (s *s3) sweep(ctx context.Context, t time.Time) error {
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
				return err
			}
		}
	}
	return nil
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
