package blobs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/pacer-vm/pacer/api"
)

func env(pairs ...string) func(string) string {
	vars := map[string]string{"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "hunter2"}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		vars[name] = value
	}
	return func(name string) string { return vars[name] }
}

func TestS3Locations(t *testing.T) {
	all := []string{"AWS_ENDPOINT_URL=http://any", "AWS_ENDPOINT_URL_S3=http://s3", "AWS_REGION=env"}
	for _, c := range []struct {
		location string
		env      []string
		want     string
	}{
		{"s3://bkt/a/b/?endpoint=https://url:9&region=url", all, "https://url:9 url bkt [a/b/]"},
		{"s3://bkt/", all, "http://s3 env bkt []"},
		{"s3://bkt", all[:1], "http://any us-east-1 bkt []"},
		{"s3://bkt?endpoint=https://s3.eu-west-1.amazonaws.com", nil, " eu-west-1 bkt"},
		{"s3://bkt?endpoint=https://s3.dualstack.ap-south-1.amazonaws.com:443", all, " ap-south-1 bkt"},
		{"s3://bkt", []string{"AWS_ENDPOINT_URL_S3=https://s3.cn-north-1.amazonaws.com.cn"}, " cn-north-1 bkt"},
		{"s3://bkt?endpoint=https://s3.eu-west-1.amazonaws.com&region=url", nil, " url bkt"},
		{"s3://bkt?endpoint=https://s3.amazonaws.com", all, " env bkt"},
		{"s3://bkt", nil, "add ?endpoint="},
		{"s3://bkt?endpoint=host:9", nil, "must be http(s)://"},
		{"s3://bkt?endpoint=http://host", []string{"AWS_SECRET_ACCESS_KEY="}, "needs credentials"},
		{"s3://", all, "bucket's name"},
		{"gs://bkt", all, "a directory or s3://"},
		{"s3://id:hunter2@bkt", all, "may not hold"},
		{"s3://id:hunter2/x@bkt", all, "may not hold"},
		{"s3://id:hunter2", all, "a directory or s3://"},
		{"s3://bkt?secret=hunter2", all, "takes only"},
		{"s3://bkt?endpoint=http://id:hunter2%40host", nil, "and no more"},
		{"s3://bkt", []string{"AWS_ENDPOINT_URL=http://id:hunter2@host"}, "and no more"},
	} {
		config, err := parseS3(c.location, env(c.env...))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%s %s %s [%s]", config.endpoint, config.region, config.bucket, config.prefix)
		}
		if !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: got %q, want %q and no secret", c.location, got, c.want)
		}
	}
}

// failingS3 opens a store that has every blob, as "0123456789", and leaves
// requests to fail once that is set.
func failingS3(t *testing.T) (Store, *atomic.Pointer[http.HandlerFunc]) {
	var fail atomic.Pointer[http.HandlerFunc]
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		if fail := fail.Load(); fail != nil {
			(*fail)(w, r)
			return
		}
		_, _ = io.WriteString(w, "0123456789")
	}))
	t.Cleanup(server.Close)
	config, err := parseS3("s3://bkt?endpoint="+server.URL, env())
	must(t, err)
	config.patience = 500 * time.Millisecond
	s, err := openS3(t.Context(), config, t.TempDir())
	must(t, err)
	return s, &fail
}

var anyKey = keyOf("a", strings.Repeat("0", 64))

func TestS3Unavailable(t *testing.T) {
	for name, handler := range map[string]http.HandlerFunc{
		"silent":   func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"busy":     func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"hangs up": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, fail := failingS3(t)
			ctx := t.Context()
			content, err := s.Open(ctx, anyKey)
			must(t, err)
			defer content.Close()
			fail.Store(&handler)

			check := func(_ any, err error) {
				t.Helper()
				if !errors.Is(err, api.ErrUnavailable) {
					t.Errorf("got %v, want that it is unavailable", err)
				}
				wantNoLocation(t, err)
			}
			check(io.ReadAll(content))
			check(s.Put(ctx, "a", noise(10)))
			check(s.Open(ctx, anyKey))
			check(s.Has(ctx, "a", api.Blob{Digest: anyKey.Digest}))
			check(s.Before(ctx, later()))
			check(nil, s.Remove(ctx, anyKey, later()))
		})
	}
}

func TestS3DownloadResumes(t *testing.T) {
	s, fail := failingS3(t)
	content, err := s.Open(t.Context(), anyKey)
	must(t, err)
	defer content.Close()
	fail.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var from int
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &from)
		w.Header().Set("Content-Length", fmt.Sprint(10-from))
		_, _ = io.WriteString(w, "0123456789"[from:from+2])
	})))
	if got, err := io.ReadAll(content); string(got) != "0123456789" || err != nil {
		t.Errorf("read %q, %v", got, err)
	}
}

// refusal answers as S3 does, with a message that names the bucket.
func refusal(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>not in arn:aws:s3:::bkt</Message></Error>", code)
	}
}

func wantNoLocation(t *testing.T, err error) {
	t.Helper()
	if text := fmt.Sprint(err); strings.Contains(text, "bkt") || strings.Contains(text, "127.0.0.1") {
		t.Errorf("%q shows where the store is", text)
	}
}

func TestS3AbsentBlob(t *testing.T) {
	s, fail := failingS3(t)
	content, err := s.Open(t.Context(), anyKey)
	must(t, err)
	defer content.Close()
	fail.Store(new(refusal(http.StatusNotFound, "NoSuchKey")))
	_, readErr := io.ReadAll(content)
	_, openErr := s.Open(t.Context(), anyKey)
	for _, err := range []error{readErr, openErr} {
		if !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %v, want that it does not exist", err)
		}
		wantNoLocation(t, err)
	}
}

func TestS3Full(t *testing.T) {
	for code, status := range map[string]int{
		"XMinioStorageFull": 507, "InsufficientCapacity": 507, "QuotaExceeded": 403, "XMinioAdminBucketQuotaExceeded": 400,
	} {
		t.Run(code, func(t *testing.T) {
			t.Parallel()
			s, fail := failingS3(t)
			fail.Store(new(refusal(status, code)))
			_, err := s.Put(t.Context(), "a", noise(10))
			if !errors.Is(err, syscall.ENOSPC) || errors.Is(err, api.ErrUnavailable) {
				t.Errorf("got %v, want that it is full", err)
			}
			wantNoLocation(t, err)
		})
	}
}

func TestS3OpensWhenFullButNotWhenDenied(t *testing.T) {
	openRefusing := func(code string) error {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut {
				refusal(http.StatusForbidden, code)(w, r)
			}
		}))
		defer server.Close()
		config, err := parseS3("s3://bkt?endpoint="+server.URL, env())
		must(t, err)
		_, err = openS3(t.Context(), config, t.TempDir())
		return err
	}
	must(t, openRefusing("QuotaExceeded"))
	got := fmt.Sprint(openRefusing("AccessDenied"))
	for _, want := range []string{"check AWS_ACCESS_KEY_ID", "bucket bkt at http://127.0.0.1", "not in arn:aws:s3:::bkt"} {
		if !strings.Contains(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestS3ListsBlobsThoughUploadsCannotBeDropped(t *testing.T) {
	denied := refusal(http.StatusForbidden, "AccessDenied")
	object := "<Key>tenants/a/sha256/" + anyKey.hex() + "</Key>"
	for name, listUploads := range map[string]http.HandlerFunc{
		"may not list":    denied,
		"not implemented": refusal(http.StatusNotImplemented, "NotImplemented"),
		"may not abort": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, "<ListMultipartUploadsResult><Upload>%s<UploadId>1</UploadId>"+
				"<Initiated>2020-01-01T00:00:00Z</Initiated></Upload></ListMultipartUploadsResult>", object)
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, fail := failingS3(t)
			var logged strings.Builder
			s.(*s3).log = slog.New(slog.NewTextHandler(&logged, nil))
			fail.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch {
				case r.URL.Query().Has("uploads"):
					listUploads(w, r)
				case r.Method == http.MethodDelete:
					denied(w, r)
				default:
					_, _ = fmt.Fprintf(w, "<ListBucketResult><Contents>%s"+
						"<LastModified>2020-01-01T00:00:00Z</LastModified></Contents></ListBucketResult>", object)
				}
			})))
			for range 2 {
				if old, err := s.Before(t.Context(), later()); err != nil || len(old) != 1 || old[0] != anyKey {
					t.Errorf("got %v, %v; want the one blob", old, err)
				}
			}
			if strings.Count(logged.String(), "ListBucketMultipartUploads") != 1 {
				t.Errorf("want one warning, got %q", logged.String())
			}

			ended, cancel := context.WithCancel(t.Context())
			cancel()
			if _, err := s.Before(ended, later()); !errors.Is(err, context.Canceled) {
				t.Errorf("a listing that was cut short gave %v", err)
			}
		})
	}
}
