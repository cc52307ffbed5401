package vmimages

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// A guest that is carried on by another version must find the same disk. Real guests in tests/e2e show that a kernel reads it.
func TestADataDiskNeverChanges(t *testing.T) {
	files := []DataFile{{Name: "a/b/c", Size: 5000}, {Name: "a/-run", Size: 1, Executable: true}, {Name: "empty", Directory: true}, {Name: "link", Size: 3, Link: true}}
	for i := range 400 {
		files = append(files, DataFile{Name: fmt.Sprint("many/file-", i)})
	}
	disk, err := os.Create(filepath.Join(t.TempDir(), "disk"))
	if err != nil {
		t.Fatal(err)
	}
	defer disk.Close()
	offsets, err := MakeDataDisk(disk, files)
	if err != nil {
		t.Fatal(err)
	}
	content, err := os.ReadFile(disk.Name())
	if got := fmt.Sprintf("%.8x %d", sha256.Sum256(content), offsets[:2]); err != nil || got != "eec0065f9f047338 [45056 53248]" {
		t.Errorf("got %s, %v", got, err)
	}
}
