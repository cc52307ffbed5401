package hypervisor

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"
)

func TestNothingIsLeftOfTheXMLThatAMemoryFileCameWith(t *testing.T) {
	const theirs, stream = "<domain><disk>/etc/shadow</disk></domain>\x00<cookie/>\x00", "QEVM"
	header := saveHeader{Magic: [16]byte([]byte("LibvirtQemudSave")), Version: 2, XMLLength: uint32(len(theirs)), CookieAt: 42}
	start, _ := binary.Append(nil, binary.NativeEndian, header)
	path := filepath.Join(t.TempDir(), MemoryFile)
	if err := os.WriteFile(path, append(start, theirs+stream...), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := replaceDomain(path, theirs+"!"); err == nil {
		t.Error("XML that is too long is written over the guest's memory")
	}
	err := replaceDomain(path, "<domain/>")
	got, _ := os.ReadFile(path)
	if rest := bytes.ReplaceAll(got[len(start):], []byte{0}, nil); err != nil || string(rest) != "<domain/>"+stream || len(got) != len(start)+len(theirs+stream) {
		t.Errorf("%q, %v", got, err)
	}
}
