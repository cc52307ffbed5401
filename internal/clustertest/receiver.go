package clustertest

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/pacer-vm/pacer/api"
)

// Receiver takes notifications on loopback.
type Receiver struct {
	URL    string
	Status atomic.Int32 // that it answers with; 204 at first

	t     *testing.T
	mu    sync.Mutex
	posts []Post
}

// Post is one try at a notification.
type Post struct {
	api.Notification
	Header http.Header
	Path   string
	Status int
	body   []byte
}

// NewReceiver returns one that stops when the test ends.
func NewReceiver(t *testing.T) *Receiver {
	r := &Receiver{t: t}
	r.Status.Store(http.StatusNoContent)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		p := Post{Header: request.Header, Path: request.URL.Path, Status: int(r.Status.Load())}
		p.body, _ = io.ReadAll(request.Body) // one that is cut short is no JSON
		if json.Unmarshal(p.body, &p.Notification) == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.posts = append(r.posts, p)
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(p.Status)
	}))
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// Posts returns those so far.
func (r *Receiver) Posts() []Post {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.posts)
}

// Await returns the first post of a type that it answers with a status.
func (r *Receiver) Await(about api.NotificationType, status int) Post {
	r.t.Helper()
	matches := func(p Post) bool { return p.Type == about && p.Status == status }
	Until(r.t, string(about)+" is posted", func() bool { return slices.ContainsFunc(r.Posts(), matches) })
	posts := r.Posts()
	return posts[slices.IndexFunc(posts, matches)]
}

// SignedWith checks p as the Standard Webhooks specification tells a receiver to.
func (p Post) SignedWith(key string) bool {
	secret, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(key, "whsec_"))
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(p.Header.Get("webhook-id") + "." + p.Header.Get("webhook-timestamp") + "." + string(p.body)))
	return err == nil && p.Header.Get("webhook-signature") == "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil))
}
