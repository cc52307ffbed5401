package rest

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
)

// Request is a call to a route.
type Request struct {
	Method string
	Path   string // with its query, escaped
	Header http.Header
	Body   *io.SectionReader // nil for none; read from its start for each server tried

	stream func() io.ReadCloser // makes a body of unknown length, for each server tried
}

// Get returns a request that only reads.
func Get(path string) Request { return Request{Method: http.MethodGet, Path: path} }

// Send returns a request that posts bytes.
func Send(path string, content *io.SectionReader) Request {
	return Request{Method: http.MethodPost, Path: path, Body: content, Header: http.Header{"Content-Type": {"application/octet-stream"}}}
}

// Call sends r and decodes the JSON that answers it.
func Call[Out any](ctx context.Context, c *Client, r Request) (Out, error) {
	var out Out
	body, err := c.Do(ctx, r)
	if err != nil {
		return out, err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err == nil {
		err = json.Unmarshal(data, &out)
	}
	return out, err
}

// Post is Call with a JSON body. The header may be nil.
func Post[Out, In any](ctx context.Context, c *Client, path string, header http.Header, in In) (Out, error) {
	data, err := json.Marshal(in)
	if err != nil {
		return *new(Out), err
	}
	if header == nil {
		header = http.Header{}
	}
	header.Set("Content-Type", "application/json")
	body := io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
	return Call[Out](ctx, c, Request{Method: http.MethodPost, Path: path, Header: header, Body: body})
}
