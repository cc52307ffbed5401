package rest

import (
	"context"
	"errors"
	"io"
	"net/http"
)

// Duplex makes a request whose body is written while its answer is read. The caller must close the stream.
func (c *Client) Duplex(ctx context.Context, path string) (io.ReadWriteCloser, error) {
	var sending *io.PipeWriter
	answer, err := c.Do(ctx, Request{
		Method: http.MethodPost, Path: path, Header: http.Header{"Content-Type": {"application/octet-stream"}},
		stream: func() (body io.ReadCloser) {
			body, sending = io.Pipe()
			return body
		},
	})
	if err != nil {
		return nil, err
	}
	return duplex{answer, sending}, nil
}

type duplex struct {
	io.ReadCloser
	sending *io.PipeWriter
}

func (d duplex) Write(data []byte) (int, error) { return d.sending.Write(data) }

func (d duplex) Close() error { return errors.Join(d.sending.Close(), d.ReadCloser.Close()) }
