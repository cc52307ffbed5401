package blobs

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/pacer-vm/pacer/api"
)

func (c s3Config) connect() (*minio.Core, error) {
	secure := c.endpoint.Scheme == "https"
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	transport.IdleConnTimeout = c.patience / 2
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := (&net.Dialer{Timeout: c.patience}).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return impatientConn{conn, c.patience}, nil
	}
	return minio.NewCore(c.endpoint.Host, &minio.Options{
		Creds:      credentials.NewStaticV4(c.id, c.secret, c.token),
		Secure:     secure,
		Region:     c.region,
		Transport:  transport,
		MaxRetries: 2, // tries in all; the default would wait out a silent store for minutes
	})
}

// impatientConn fails when nothing has moved either way for a while. A limit on
// the whole request would have to allow for the largest blob on the slowest link.
type impatientConn struct {
	net.Conn
	patience time.Duration
}

func (c impatientConn) Read(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.patience)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

// Write extends the read deadline too: net/http awaits the answer while it sends.
func (c impatientConn) Write(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.patience)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// explain puts an error of minio-go in the terms of Store.
func (s *s3) explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	answer, answered := errors.AsType[minio.ErrorResponse](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	busy := answer.StatusCode >= http.StatusInternalServerError || answer.StatusCode == http.StatusTooManyRequests ||
		answer.Code == "RequestTimeout" || answer.Code == "InternalError" // the last can come with status 200
	switch {
	case answer.Code == minio.NoSuchKey:
		err = fs.ErrNotExist
	case answer.StatusCode == http.StatusForbidden:
		err = fmt.Errorf("access is denied; check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, the region, and that they may list, read, write and delete: %w", err)
	case untrusted:
		err = fmt.Errorf("its certificate is not trusted; name its authority's in SSL_CERT_FILE: %w", err)
	case errors.Is(err, http.ErrSchemeMismatch):
		err = fmt.Errorf("it does not speak TLS; check the endpoint: %w", err)
	case busy || !answered && !errors.Is(err, context.Canceled):
		err = fmt.Errorf("%w: %w", api.ErrUnavailable, err)
	}
	return fmt.Errorf("%s in %s: %w", doing, s.name, err)
}
