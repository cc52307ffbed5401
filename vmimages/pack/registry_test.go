package pack

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	ocilayout "github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// testRegistry is the only host that its test can reach, with no login of the user's.
type testRegistry struct {
	host      string
	intercept func(http.ResponseWriter, *http.Request) bool
}

func newRegistry(t *testing.T) *testRegistry {
	for _, variable := range []string{"DOCKER_CONFIG", "HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "REGISTRY_AUTH_FILE"} {
		t.Setenv(variable, t.TempDir())
	}
	r, handler := &testRegistry{}, registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if r.intercept == nil || !r.intercept(w, req) {
			handler.ServeHTTP(w, req)
		}
	}))
	r.host = server.Listener.Addr().String()
	usual := remote.DefaultTransport
	remote.DefaultTransport = &http.Transport{DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
		if address != r.host {
			t.Errorf("tried to reach %s", address)
			return nil, errors.ErrUnsupported
		}
		return new(net.Dialer).DialContext(ctx, network, address)
	}}
	t.Cleanup(func() {
		remote.DefaultTransport = usual
		server.Close()
	})
	return r
}

// push returns a reference to an image, or to an index if there are several.
func (r *testRegistry) push(t *testing.T, tag string, images ...image) string {
	f := files{}
	index, err := ocilayout.ImageIndexFromPath(f.list(t, f.addIndex(t, images...)).directory(t))
	check(t, err)
	var pushed remote.Taggable = index
	for range 3 - min(len(images), 2) {
		listed, err := index.IndexManifest()
		check(t, err)
		if first := listed.Manifests[0]; first.MediaType.IsIndex() {
			index, err = index.ImageIndex(first.Digest)
			pushed = index
		} else {
			pushed, err = index.Image(first.Digest)
		}
		check(t, err)
	}
	ref, err := name.ParseReference(r.host + "/lab/blast:" + tag)
	check(t, err)
	check(t, remote.Push(ref, pushed))
	return ref.String()
}

func TestPulling(t *testing.T) {
	r, a, arm := newRegistry(t), marked(t, "a", ""), marked(t, "b", "linux/arm64")
	a.compressor, a.config = "gzip", object{"User": "app"}
	single := r.push(t, "single", a)
	wantImage(t, single, "a")
	if got := mustPack(t, single).Config.User; got != "app" {
		t.Errorf("the user is %q", got)
	}
	wantImage(t, r.push(t, "multi", arm, a, marked(t, "", "unknown/unknown")), "a")
	wantRefusal(t, r.push(t, "arm", arm), "linux/arm64", "guests are linux/amd64")
	wantRefusal(t, r.push(t, "others", arm, marked(t, "c", "linux/s390x")), "linux/arm64", "linux/s390x")
	wantRefusal(t, r.host+"/lab/blast:missing", "no such image", "docker login")
}

func TestARegistryThatMisbehaves(t *testing.T) {
	r, i := newRegistry(t), marked(t, "a", "")
	ref, top := r.push(t, "1", i), i.layers[1]
	serve := func(answer func(http.ResponseWriter, *http.Request)) {
		r.intercept = func(w http.ResponseWriter, req *http.Request) bool {
			asked := strings.HasSuffix(req.URL.Path, hexOf(top))
			if asked {
				answer(w, req)
			}
			return asked
		}
	}
	for _, body := range [][]byte{flipped(top, tarBlock), top[:tarBlock], bytes.Repeat(top, 100)} {
		serve(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(body) })
		wantRefusal(t, ref, fmt.Sprintf("downloading layer sha256:%.12s", hexOf(top)))
	}

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	serve(func(_ http.ResponseWriter, req *http.Request) {
		cancel()
		<-req.Context().Done()
	})
	if _, err := Pack(ctx, ref, t.TempDir(), nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v from a stalled download", err)
	}
}

func TestAMistypedFileIsNotPulled(t *testing.T) {
	newRegistry(t)
	t.Chdir(files{"images/blast": nil}.directory(t))
	for _, source := range []string{"blast.tar", "blast.tar.gz", "disk.QCOW2", "./x", "../x", "/no/such", "~/x", "out/", "images/blats", "My Image"} {
		wantRefusal(t, source, "file does not exist")
	}
	for _, reference := range []string{"ubuntu", "ubuntu:24.04", "ncbi/blast", "images/blast:2", "registry.example/a/b:1.0"} {
		if looksLikePath(reference) {
			t.Errorf("%s is taken for a path", reference)
		}
	}
}
