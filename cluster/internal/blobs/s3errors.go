package blobs

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"strings"
	"syscall"

	"github.com/minio/minio-go/v7"

	"github.com/pacer-vm/pacer/api"
)

// s3Error is a request that failed. Tenants may read its text, so that leaves out
// the cause's own words, which can name the endpoint, the bucket or the account.
type s3Error struct {
	text  string
	kind  error // fs.ErrNotExist, syscall.ENOSPC, api.ErrUnavailable or nil
	cause error
}

func (e *s3Error) Error() string        { return e.text }
func (e *s3Error) Is(target error) bool { return target == e.kind }
func (e *s3Error) Unwrap() error        { return e.cause }

// explain puts an error of minio-go in the terms of Store.
func explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	failure := func(kind error, text string) error { return &s3Error{doing + ": " + text, kind, err} }
	answer, answered := errors.AsType[minio.ErrorResponse](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case errors.Is(err, context.Canceled):
		return failure(nil, context.Canceled.Error())
	case untrusted:
		return failure(nil, "the blob store's certificate is not trusted; name its authority's in SSL_CERT_FILE")
	case errors.Is(err, http.ErrSchemeMismatch):
		return failure(nil, "the blob store does not speak TLS; check the endpoint")
	case !answered:
		return failure(api.ErrUnavailable, "the blob store is not answering: "+networkFault(err))
	case answer.Code == minio.NoSuchKey:
		return failure(fs.ErrNotExist, "there is no such blob")
	case isFull(answer):
		return failure(syscall.ENOSPC, "the blob store is full or over its quota "+codeOf(answer))
	case answer.StatusCode == http.StatusForbidden:
		return failure(nil, "the blob store denies access "+codeOf(answer)+
			"; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, the region, and that they may list, read, write and delete")
	case isBusy(answer):
		return failure(api.ErrUnavailable, "the blob store is unavailable "+codeOf(answer))
	}
	return failure(nil, "the blob store refuses the request "+codeOf(answer))
}

// isFull goes by the code as well as the status: over a quota, Ceph answers
// 403 QuotaExceeded, and MinIO 400 XMinioAdminBucketQuotaExceeded.
func isFull(answer minio.ErrorResponse) bool {
	return answer.StatusCode == http.StatusInsufficientStorage ||
		strings.HasSuffix(answer.Code, "QuotaExceeded") || strings.HasSuffix(answer.Code, "StorageFull")
}

func isBusy(answer minio.ErrorResponse) bool {
	return answer.StatusCode >= http.StatusInternalServerError || answer.StatusCode == http.StatusTooManyRequests ||
		answer.Code == "RequestTimeout" || answer.Code == "InternalError" // the last can come with status 200
}

func codeOf(answer minio.ErrorResponse) string {
	return "(" + cmp.Or(answer.Code, http.StatusText(answer.StatusCode)) + ")"
}

// networkFault says why a request got no answer, without the address.
func networkFault(err error) string {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its name does not resolve"
	}
	if fault, ok := errors.AsType[net.Error](err); ok && fault.Timeout() {
		return "the request timed out"
	}
	return "the connection failed"
}

// forOperator adds what an s3Error leaves out.
func (s *s3) forOperator(err error) error {
	if failure, ok := errors.AsType[*s3Error](err); ok {
		return fmt.Errorf("%w; %s: %w", err, s.name, failure.cause)
	}
	return err
}
