package blobs

import (
	"context"
	"net"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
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
