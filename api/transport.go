package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// ErrUnavailable is in the error of a call that no server could answer. The
// call may have taken effect; every call of Client but Type is safe to repeat.
var ErrUnavailable = errors.New("no server is answering")

// Error is a server's rejection of a call, in the form of RFC 9457.
type Error struct {
	Status int    `json:"status"`
	Detail string `json:"detail"`
	Causes []struct {
		Message  string `json:"message"`
		Location string `json:"location"`
	} `json:"errors"`
}

func (e *Error) Error() string {
	parts := []string{e.Detail}
	for _, cause := range e.Causes {
		parts = append(parts, strings.TrimSpace(cause.Location+" "+cause.Message))
	}
	return strings.Join(parts, ": ")
}

// Client calls a cluster. It is safe for concurrent use.
type Client struct {
	config Config
	http   *http.Client
}

// NewClient returns a client of the cluster that config describes.
func NewClient(config Config) (*Client, error) {
	secure, err := config.TLS()
	if err != nil {
		return nil, fmt.Errorf("checking the client's settings: %w", err)
	}
	return &Client{config, &http.Client{Transport: &http.Transport{
		DialContext:           (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
		TLSClientConfig:       secure,
		TLSHandshakeTimeout:   10 * time.Second,
		ResponseHeaderTimeout: 2 * MaxWait,
		MaxIdleConnsPerHost:   16,
	}}}, nil
}

// Close drops the client's idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Request is a call to any route, for those that Client has no method for.
type Request struct {
	Method string
	Path   string // with its query, escaped
	Header http.Header
	Body   *io.SectionReader // nil for none; read from its start for each server tried
}

// Do sends r to the first server that answers. A status of 400 or more
// becomes an *Error. The caller closes the body that is returned.
func (c *Client) Do(ctx context.Context, r Request) (io.ReadCloser, error) {
	var err error
	for _, address := range c.config.Addresses {
		var body io.ReadCloser
		if body, err = c.send(ctx, address, r); !errors.Is(err, ErrUnavailable) {
			return body, err
		}
	}
	return nil, err
}

func (c *Client) send(ctx context.Context, address string, r Request) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, r.Method, "https://"+address+r.Path, nil)
	if err != nil {
		return nil, err
	}
	if r.Body != nil && r.Body.Size() > 0 {
		req.ContentLength = r.Body.Size()
		req.Body = io.NopCloser(io.NewSectionReader(r.Body, 0, r.Body.Size()))
	}
	if r.Header != nil {
		req.Header = r.Header.Clone()
	}
	req.Header.Set("Authorization", "Bearer "+c.config.Token)

	resp, err := c.http.Do(req)
	if err != nil {
		return nil, unavailable(ctx, errors.Unwrap(err))
	}
	if resp.StatusCode < http.StatusBadRequest {
		return responseBody{ctx, resp.Body}, nil
	}
	defer resp.Body.Close()
	rejection := &Error{Status: resp.StatusCode, Detail: resp.Status}
	_ = json.NewDecoder(resp.Body).Decode(rejection) // the status line serves if this fails
	if resp.StatusCode == http.StatusServiceUnavailable {
		return nil, unavailable(ctx, rejection)
	}
	return nil, rejection
}

func unavailable(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fmt.Errorf("%w: %w", ErrUnavailable, cause)
}

// responseBody tells a server that goes away mid-answer from other faults.
type responseBody struct {
	ctx context.Context
	io.ReadCloser
}

func (b responseBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = unavailable(b.ctx, err)
	}
	return n, err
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
