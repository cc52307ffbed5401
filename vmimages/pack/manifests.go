package pack

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/pacer-vm/pacer/api"
)

var errManyManifests = fmt.Errorf("it lists over %d manifests, which is the limit; save only the image that you want", maxManifests)

// lister finds the images under an index, in a layout or in a registry.
type lister struct {
	fetch   func(v1.Descriptor) (io.ReadCloser, error)
	found   []candidate
	visited int
}

func (l *lister) addAll(manifests []v1.Descriptor, name string) error {
	for _, d := range manifests {
		// Docker saves a whole index, but only the platforms that it has pulled.
		if err := l.add(d, name); err != nil && (d.Platform == nil || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
	}
	return nil
}

func (l *lister) add(d v1.Descriptor, name string) error {
	l.visited++
	if l.visited > maxManifests {
		return errManyManifests
	}
	name = cmp.Or(name, d.Annotations["io.containerd.image.name"], d.Annotations["org.opencontainers.image.ref.name"])
	switch {
	case d.Annotations["vnd.docker.reference.type"] == "attestation-manifest", d.Platform != nil && d.Platform.OS == "unknown":
		return nil
	case d.MediaType.IsSchema1():
		return errors.New("the image has a schema 1 manifest, which is obsolete; build or push it again with a current tool")
	case d.MediaType.IsIndex():
		var index v1.IndexManifest
		if err := l.read(d, &index); err != nil {
			return err
		}
		return l.addAll(index.Manifests, name)
	case !d.MediaType.IsImage():
		return nil
	case d.Platform != nil && d.Platform.OS != "" && !runnable(*d.Platform):
		// It is only ever named in an error, which is not worth a download.
		l.found = append(l.found, candidate{name: name, id: d.Digest, imageConfig: imageConfig{Platform: *d.Platform}})
		return nil
	}
	return l.addImage(d, name)
}

func (l *lister) addImage(d v1.Descriptor, name string) error {
	var manifest v1.Manifest
	if err := l.read(d, &manifest); err != nil {
		return err
	}
	if !manifest.Config.MediaType.IsConfig() { // a signature, a chart or the like
		return nil
	}
	c := candidate{name: name, id: manifest.Config.Digest}
	if err := l.read(manifest.Config, &c.imageConfig); err != nil || c.OS == "unknown" {
		return err
	}
	if d.Platform != nil {
		c.Variant = cmp.Or(c.Variant, d.Platform.Variant)
	}
	for _, stored := range manifest.Layers {
		c.blobs = append(c.blobs, blob{blobPath(stored.Digest), stored.Digest, api.Bytes(stored.Size)})
	}
	l.found = append(l.found, c)
	return nil
}

func (l *lister) read(d v1.Descriptor, into any) error {
	r, err := l.fetch(d)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = readDocument(verified(r, d.Digest), fmt.Sprintf("blob %.19s", d.Digest), into)
	return err
}

// readDocument decodes JSON and returns its digest.
func readDocument(r io.Reader, what string, into any) (v1.Hash, error) {
	text, err := io.ReadAll(io.LimitReader(r, int64(maxDocument)+1))
	switch {
	case err != nil:
		return v1.Hash{}, classifyReadError(what, err)
	case api.Bytes(len(text)) > maxDocument:
		return v1.Hash{}, fmt.Errorf("%s takes over %s, which is the limit for a manifest or config", what, maxDocument)
	}
	digest, _, err := v1.SHA256(bytes.NewReader(text))
	return digest, cmp.Or(err, classifyReadError(what, json.Unmarshal(text, into)))
}
