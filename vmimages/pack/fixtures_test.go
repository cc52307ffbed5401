package pack

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pacer-vm/pacer/internal/programs"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type entry struct {
	tar.Header
	data string
}

func file(name, data string) entry {
	return entry{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(data))}, data}
}

func dir(name string) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeDir, Name: name, Mode: 0o755}}
}

func symlink(name, target string) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}}
}

func hardlink(name, target string) entry {
	return entry{Header: tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: target}}
}

func program(name string, machine elf.Machine) entry {
	return file(name, elf.ELFMAG+"\x02\x01"+strings.Repeat("\x00", 12)+string([]byte{byte(machine), byte(machine >> 8)})).with(0o755, 0, 0)
}

func (e entry) with(mode int64, uid, gid int) entry {
	e.Mode, e.Uid, e.Gid = mode, uid, gid
	return e
}

var shell = program("bin/sh", elf.EM_X86_64)

// noise does not compress.
func noise(size int) string {
	b := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return string(b)
}

func tarOf(t testing.TB, entries ...entry) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		check(t, w.WriteHeader(&e.Header))
		_, err := w.Write([]byte(e.data))
		check(t, err)
	}
	check(t, w.Close())
	return out.Bytes()
}

func compress(t testing.TB, compressor string, data []byte) []byte {
	t.Helper()
	if compressor == "" {
		return data
	}
	cmd := exec.CommandContext(t.Context(), compressor, "-1", "-c")
	cmd.Stdin = bytes.NewReader(data)
	out, err := cmd.Output()
	check(t, err)
	return out
}

type object = map[string]any

func jsonOf(t testing.TB, value any) []byte {
	text, err := json.Marshal(value)
	check(t, err)
	return text
}

func hexOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// image is what a test wants built. Its layers are plain tars.
type image struct {
	name, platform, compressor string
	config                     object
	layers                     [][]byte
}

func (i image) configFile(t testing.TB) []byte {
	var ids []string
	for _, l := range i.layers {
		ids = append(ids, "sha256:"+hexOf(l))
	}
	config := i.platformObject()
	config["config"], config["rootfs"] = i.config, object{"type": "layers", "diff_ids": ids}
	return jsonOf(t, config)
}

func (i image) platformObject() object {
	parts := strings.Split(cmp.Or(i.platform, guestPlatform)+"/", "/")
	return object{"os": parts[0], "architecture": parts[1], "variant": parts[2]}
}

// files is the content of a layout, by name.
type files map[string][]byte

func (f files) addBlob(mediaType string, data []byte) object {
	f["blobs/sha256/"+hexOf(data)] = data
	return object{"mediaType": "application/vnd.oci.image." + mediaType, "digest": "sha256:" + hexOf(data), "size": len(data)}
}

func (f files) addImage(t testing.TB, i image) object {
	var layers []object
	for _, l := range i.layers {
		layers = append(layers, f.addBlob("layer.v1.tar", compress(t, i.compressor, l)))
	}
	config := f.addBlob("config.v1+json", i.configFile(t))
	d := f.addBlob("manifest.v1+json", jsonOf(t, object{"schemaVersion": 2, "config": config, "layers": layers}))
	d["annotations"] = object{"org.opencontainers.image.ref.name": i.name}
	return d
}

// addIndex adds one image for several platforms.
func (f files) addIndex(t testing.TB, images ...image) object {
	var manifests []object
	for _, i := range images {
		d := f.addImage(t, i)
		d["platform"], d["annotations"] = i.platformObject(), nil
		manifests = append(manifests, d)
	}
	return f.addBlob("index.v1+json", jsonOf(t, object{"schemaVersion": 2, "manifests": manifests}))
}

func (f files) list(t testing.TB, manifests ...object) files {
	f["oci-layout"], f["index.json"] = []byte(`{"imageLayoutVersion":"1.0.0"}`), jsonOf(t, object{"schemaVersion": 2, "manifests": manifests})
	return f
}

func layout(t testing.TB, images ...image) files {
	f := files{}
	var manifests []object
	for _, i := range images {
		manifests = append(manifests, f.addImage(t, i))
	}
	return f.list(t, manifests...)
}

// saved is what docker save wrote before version 25.
func saved(t testing.TB, images ...image) files {
	f := files{}
	var listing []object
	for _, i := range images {
		var layers []string
		for n, l := range i.layers {
			layers = append(layers, fmt.Sprint(hexOf(l), n, "/layer.tar"))
			f[layers[n]] = compress(t, i.compressor, l)
		}
		config := i.configFile(t)
		f[hexOf(config)+".json"] = config
		listing = append(listing, object{"Config": hexOf(config) + ".json", "RepoTags": []string{i.name}, "Layers": layers})
	}
	f["manifest.json"] = jsonOf(t, listing)
	return f
}

func (f files) tar(t testing.TB, more ...entry) []byte {
	for _, name := range slices.Sorted(maps.Keys(f)) {
		more = append(more, file(name, string(f[name])))
	}
	return tarOf(t, more...)
}

func (f files) directory(t testing.TB) string {
	root := t.TempDir()
	for name, data := range f {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o700))
		check(t, os.WriteFile(filepath.Join(root, name), data, 0o600))
	}
	return root
}

func onDisk(t testing.TB, data []byte) string {
	return filepath.Join(files{"source": data}.directory(t), "source")
}

func mustPack(t testing.TB, source string) Packed {
	t.Helper()
	packed, err := Pack(t.Context(), source, t.TempDir(), nil)
	check(t, err)
	return packed
}

func wantRefusal(t *testing.T, source string, words ...string) {
	t.Helper()
	work := t.TempDir()
	_, err := Pack(t.Context(), source, work, nil)
	for _, w := range words {
		if err == nil || !strings.Contains(strings.ReplaceAll(err.Error(), source, ""), w) {
			t.Errorf("got %v; want an error with %q", err, w)
		}
	}
	if left, _ := os.ReadDir(work); len(left) > 0 {
		t.Errorf("%v is left behind", left)
	}
}

func unsquashfs(t testing.TB, args ...string) string {
	t.Helper()
	out, err := programs.Output(t.Context(), "", "unsquashfs", slices.Concat([]string{"-processors", "1"}, args)...)
	check(t, err)
	return out
}

// listing returns each file's mode, owner and name, and then its link, its
// device or up to 20 bytes of data.
func listing(t testing.TB, packed Packed) (lines []string) {
	t.Helper()
	for line := range strings.Lines(unsquashfs(t, "-lln", "-d", "", packed.Path)) {
		f := strings.Fields(line)
		switch line[0] {
		case 'c', 'b':
			f = []string{f[0], f[1], f[len(f)-1], strings.Join(f[2:len(f)-3], "")}
		case '-':
			f = []string{f[0], f[1], f[5], fmt.Sprintf("%.20s", unsquashfs(t, "-no-wildcards", "-cat", packed.Path, f[5]))}
		default:
			f = slices.Delete(f, 2, 5)
		}
		lines = append(lines, strings.TrimSpace(strings.Join(f, " ")))
	}
	return lines
}
