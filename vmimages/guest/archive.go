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

	tarFile      = '0'
	tarDirectory = '5'
	tarLongName  = 'L' // its content is the name of the next entry
)

// errTorn means that an entry is shorter than its header says, which spoils the archive.
var errTorn = errors.New("an output could not be copied whole")

// writeEntry adds size bytes of content to an archive.
func writeEntry(archive io.Writer, kind byte, name string, mode fs.FileMode, size int64, content io.Reader) error {
	if len(name) > tarNameSize {
		if err := writeEntry(archive, tarLongName, "././@LongLink", 0, int64(len(name)+1), strings.NewReader(name+"\x00")); err != nil {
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
		return fmt.Errorf("%w: %s: %w", errTorn, name, err)
	}
	_, err := archive.Write(make([]byte, -size&(tarBlock-1)))
	return err
}

func endArchive(archive io.Writer) error {
	_, err := archive.Write(make([]byte, 2*tarBlock))
	return err
}
