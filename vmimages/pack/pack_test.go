package pack

import (
	"bytes"
	"debug/elf"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/programs"
)

var compressors = []string{"", "gzip", "zstd", "xz", "bzip2"}

// marked is an image whose file "which" holds its name and platform.
func marked(t testing.TB, name, platform string) image {
	return image{name: name, platform: platform, layers: [][]byte{tarOf(t, shell), tarOf(t, file("which", name+platform))}}
}

func wantImage(t *testing.T, source, which string) {
	t.Helper()
	if got := unsquashfs(t, "-cat", mustPack(t, source).Path, "which"); got != which {
		t.Errorf("got the image %q, want %q", got, which)
	}
}

func TestEverySourceGivesTheSameBytes(t *testing.T) {
	i, sources := marked(t, "a", ""), map[string]string{}
	for _, c := range compressors {
		sources["docker "+c] = onDisk(t, compress(t, c, saved(t, i).tar(t)))
		sources["OCI "+c] = onDisk(t, compress(t, c, layout(t, i).tar(t)))
		sources["root "+c] = onDisk(t, compress(t, c, tarOf(t, shell, file("which", "a"))))
		inner := i
		inner.compressor = c
		sources["layers "+c] = layout(t, inner).directory(t)
	}
	both := layout(t, i)
	maps.Copy(both, saved(t, i))
	sources["new docker"] = onDisk(t, both.tar(t))
	sources["new docker, untagged"] = onDisk(t, both.list(t).tar(t))

	want, err := os.ReadFile(mustPack(t, sources["root "]).Path)
	check(t, err)
	t.Setenv("SOURCE_DATE_EPOCH", "12345")
	for name, source := range sources {
		packed := mustPack(t, source)
		if got, err := os.ReadFile(packed.Path); err != nil || !bytes.Equal(got, want) || packed.Format != api.Squashfs {
			t.Errorf("%s: got another %s: %v", name, packed.Format, err)
		}
	}
}

func TestManyBlocksPackTheSameTwice(t *testing.T) {
	data, entries := noise(4<<20), []entry{shell}
	for i := range 200 {
		entries = append(entries, file(hexOf([]byte{byte(i)}), data[i%50*1000:][:i%50*5000]))
	}
	source := onDisk(t, tarOf(t, entries...))
	first, err := os.ReadFile(mustPack(t, source).Path)
	check(t, err)
	if second, err := os.ReadFile(mustPack(t, source).Path); err != nil || !bytes.Equal(first, second) {
		t.Errorf("the two differ: %v", err)
	}
}

func TestARepeatedLayerIsALink(t *testing.T) {
	first, second := tarOf(t, file("which", "1")), tarOf(t, file("which", "2"))
	f := saved(t, image{layers: [][]byte{first, second, first}})
	delete(f, hexOf(first)+"2/layer.tar")
	wantImage(t, onDisk(t, f.tar(t, symlink(hexOf(first)+"2/layer.tar", "../"+hexOf(first)+"0/layer.tar"))), "1")
}

func TestConfig(t *testing.T) {
	i := marked(t, "a", "")
	i.config = object{
		"Entrypoint": []string{"/init", "--"}, "Cmd": []string{"run"}, "Env": []string{"A=1"},
		"User": "app:app", "WorkingDir": "srv/app/", "StopSignal": "SIGINT", "Labels": object{"a": "b"},
	}
	want := api.ImageConfig{Entrypoint: []string{"/init", "--"}, Cmd: []string{"run"}, Env: []string{"A=1"}, User: "app:app", WorkingDir: "/srv/app", StopSignal: "SIGINT"}
	for _, f := range []files{saved(t, i), layout(t, i)} {
		if got := mustPack(t, onDisk(t, f.tar(t))).Config; !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v", got)
		}
	}
}

func TestChoosingAnImage(t *testing.T) {
	a, b, arm := marked(t, "a", ""), marked(t, "b", ""), marked(t, "c", "linux/arm64/v8")
	retagged := a
	retagged.name = "also-a"
	for _, build := range []func(testing.TB, ...image) files{saved, layout} {
		of := func(images ...image) string { return onDisk(t, build(t, images...).tar(t)) }
		wantImage(t, of(arm, a, retagged), "a")
		wantRefusal(t, of(a, arm, b), "2 images", `"a (linux/amd64)", "b (linux/amd64)"`)
		wantRefusal(t, of(arm), "linux/arm64/v8", "guests are linux/amd64")
		wantRefusal(t, of(arm, marked(t, "d", "windows/amd64")), "none of", "c (linux/arm64/v8)", "d (windows/amd64)")
	}
	f, attestation := files{}, marked(t, "", "unknown/unknown")
	wantImage(t, f.list(t, f.addIndex(t, arm, marked(t, "a", "linux/amd64/v3"), a, attestation)).directory(t), "a")
	wantRefusal(t, f.list(t, f.addIndex(t, arm, attestation)).directory(t), `is for "linux/arm64/v8"`)
	wantRefusal(t, f.list(t).directory(t), "no container image")

	// Docker on an arm64 machine saves the whole index and only its own platform.
	f.list(t, f.addIndex(t, arm, a))
	delete(f, "blobs/sha256/"+hexOf(a.configFile(t)))
	wantRefusal(t, f.directory(t), `is for "linux/arm64/v8"`)
}

func TestARootFileSystemsPlatform(t *testing.T) {
	const amd64, arm64 = elf.EM_X86_64, elf.EM_AARCH64
	for _, entries := range [][]entry{
		{shell, program("bin/a", arm64), program("bin/b", arm64)},
		{program("usr/bin/a", amd64), program("opt/cross/a", arm64), program("opt/cross/b", arm64)},
		{program("app", amd64), file("manifest.json", `{"name":"app"}`), file("index.json", "[]")},
	} {
		mustPack(t, onDisk(t, tarOf(t, entries...)))
	}
	for _, entries := range [][]entry{
		{symlink("bin", "usr/bin"), symlink("usr/bin/sh", "dash"), program("usr/bin/dash", arm64), program("usr/bin/qemu", amd64)},
		{program("sbin/a", arm64), program("sbin/b", arm64), program("sbin/qemu", amd64)},
	} {
		wantRefusal(t, onDisk(t, tarOf(t, entries...)), "linux/arm64", "guests are linux/amd64")
	}
	wantRefusal(t, onDisk(t, tarOf(t, file("notes.txt", "hello"))), "no Linux program")
}

func TestVMImages(t *testing.T) {
	disk := slices.Concat([]byte("\xeb\xfe"), make([]byte, 508), []byte("\x55\xaa"), make([]byte, 1<<20-512))
	root := files{"raw": disk}.directory(t)
	for _, format := range []string{"qcow2", "vmdk"} {
		_, err := programs.Output(t.Context(), root, "qemu-img", "convert", "-f", "raw", "-O", format, "raw", format)
		check(t, err)
	}
	for _, format := range []api.Format{api.Raw, api.Qcow2} {
		source := filepath.Join(root, string(format))
		if got := mustPack(t, source); !reflect.DeepEqual(got, Packed{Path: source, Format: format}) {
			t.Errorf("got %+v", got)
		}
		content, err := os.ReadFile(source)
		check(t, err)
		wantRefusal(t, onDisk(t, compress(t, "xz", content)), "unpack it first with xz -d")
	}
	wantRefusal(t, filepath.Join(root, "vmdk"), "qemu-img convert")
	check(t, os.Truncate(filepath.Join(root, "raw"), int64(api.MaxImageBytes+1)))
	wantRefusal(t, filepath.Join(root, "raw"), "the limit is 64 GiB")
}

func TestOtherThingsAreRefused(t *testing.T) {
	for _, content := range [][]byte{nil, []byte("hello"), compress(t, "gzip", []byte("hello"))} {
		wantRefusal(t, onDisk(t, content), errUnknown.Error())
	}
	wantRefusal(t, t.TempDir(), "not an OCI layout")
	wantRefusal(t, os.DevNull, "save it to a file")
}

func TestProgressEndsEachStage(t *testing.T) {
	var stages []string
	left := map[string]api.Bytes{}
	source := onDisk(t, compress(t, "gzip", saved(t, marked(t, "a", "")).tar(t)))
	_, err := Pack(t.Context(), source, t.TempDir(), func(doing string, done, total api.Bytes) {
		stages, left[doing] = append(stages, doing), total-done
	})
	check(t, err)
	want := []string{"decompressing", "checking", "packing"}
	if got := slices.Compact(stages); !slices.Equal(got, want) || slices.ContainsFunc(want, func(s string) bool { return left[s] != 0 }) {
		t.Errorf("got %q, with %v left", got, left)
	}
}
