package vmimages

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, path string, content []byte) string {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, content, 0o755))
	return path
}

// object returns an ELF file whose content is both its .modinfo section and its
// one segment.
func object(t *testing.T, segment elf.ProgType, content string) []byte {
	const headerSize, progSize, sectionSize, names = 64, 56, 64, "\x00.shstrtab\x00.modinfo\x00"
	const namesAt = headerSize + progSize + 3*sectionSize
	const contentAt = namesAt + uint64(len(names))
	header := elf.Header64{
		Type: uint16(elf.ET_EXEC), Machine: uint16(elf.EM_X86_64), Version: 1, Ehsize: headerSize,
		Phoff: headerSize, Phentsize: progSize, Phnum: 1,
		Shoff: headerSize + progSize, Shentsize: sectionSize, Shnum: 3, Shstrndx: 1,
	}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01") // 64 bits, little-endian, version 1
	var file bytes.Buffer
	for _, part := range []any{
		header,
		elf.Prog64{Type: uint32(segment), Off: contentAt, Filesz: uint64(len(content))},
		[]elf.Section64{
			{},
			{Name: 1, Type: uint32(elf.SHT_STRTAB), Off: namesAt, Size: uint64(len(names))},
			{Name: 11, Type: uint32(elf.SHT_PROGBITS), Off: contentAt, Size: uint64(len(content))},
		},
		[]byte(names + content),
	} {
		must(t, binary.Write(&file, binary.LittleEndian, part))
	}
	return file.Bytes()
}

// compress leaves data as it is if it does not know the extension.
func compress(t *testing.T, extension string, data []byte) []byte {
	var packed bytes.Buffer
	var w io.WriteCloser
	var err error
	switch extension {
	case ".xz":
		w, err = xz.NewWriter(&packed)
	case ".zst":
		w, err = zstd.NewWriter(&packed)
	case ".lz4":
		legacy := lz4.NewWriter(&packed)
		w, err = legacy, legacy.Apply(lz4.LegacyOption(true))
	default:
		return data
	}
	must(t, err)
	_, err = w.Write(data)
	must(t, err)
	must(t, w.Close())
	return packed.Bytes()
}

func moduleCode(t *testing.T, file, depends string) []byte {
	return object(t, elf.PT_LOAD, "name="+moduleName(file)+"\x00depends="+depends+"\x00license=GPL\x00")
}

// kernelWith returns a kernel with these module files, each of which depends on
// a list of others.
func kernelWith(t *testing.T, builtIn string, modules map[string]string) kernel {
	k := kernel{release: "6.1-test", modules: t.TempDir()}
	put(t, filepath.Join(k.modules, "modules.builtin"), []byte(builtIn))
	for file, depends := range modules {
		put(t, filepath.Join(k.modules, "kernel", file), compress(t, filepath.Ext(file), moduleCode(t, file, depends)))
	}
	return k
}
