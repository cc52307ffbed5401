package guest

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
)

// The outbox is in GNU tar's format. It is written by hand because archive/tar
// imports os/user, and so needs a C library wherever cgo is on.
const (
	tarBlock    = 512
	tarNameSize = 100

	tarFile       = '0'
	tarLink       = '2'
	tarDirectory  = '5'
	tarLongTarget = 'K' // its content is the target of the next entry
	tarLongName   = 'L' // its content is the name of the next entry
)

// maxEntryOverhead bounds what an entry and the archive's end take beside content:
// headers, padding, and a name and a target of PATH_MAX each.
const maxEntryOverhead = 6*tarBlock + 2*4096

// errTruncated means that an entry is shorter than its header says, which spoils the archive.
var errTruncated = errors.New("it could not be read whole")

// writeEntry adds size bytes of content to an archive.
func writeEntry(archive io.Writer, kind byte, name string, mode fs.FileMode, size int64, content io.Reader) error {
	if len(name) > tarNameSize {
		if err := writeLongField(archive, tarLongName, name); err != nil {
			return err
		}
	}
	header := make([]byte, tarBlock)
	copy(header[:tarNameSize], name)
	copy(header[100:], fmt.Sprintf("%07o", mode.Perm()))
	header[124] = 0x80 // the size is binary, since octal ends at 8 GiB
	binary.BigEndian.PutUint64(header[128:], uint64(size))
	copy(header[148:], "        ") // the checksum counts itself as spaces
	header[156] = kind
	copy(header[257:], "ustar  ")
	sum := 0
	for _, b := range header {
		sum += int(b)
	}
	copy(header[148:], fmt.Sprintf("%06o\x00", sum))

	if _, err := archive.Write(header); err != nil {
		return err
	}
	if _, err := io.CopyN(archive, content, size); err != nil {
		return fmt.Errorf("%w: %w", errTruncated, err)
	}
	_, err := archive.Write(make([]byte, -size&(tarBlock-1)))
	return err
}

// writeLink adds a symbolic link to an archive.
func writeLink(archive io.Writer, name, target string) error {
	if err := writeLongField(archive, tarLongTarget, target); err != nil {
		return err
	}
	return writeEntry(archive, tarLink, name, 0, 0, strings.NewReader(""))
}

// writeLongField gives the next entry a name or a target of any length.
func writeLongField(archive io.Writer, kind byte, text string) error {
	return writeEntry(archive, kind, "././@LongLink", 0, int64(len(text)+1), strings.NewReader(text+"\x00"))
}

func endArchive(archive io.Writer) error {
	_, err := archive.Write(make([]byte, 2*tarBlock))
	return err
}
