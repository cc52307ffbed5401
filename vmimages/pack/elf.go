package pack

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
)

const elfHeadSize = 20 // up to and including the machine

// elfPlatform is what a program runs on. It is zero for any other file.
type elfPlatform struct {
	machine elf.Machine
	abi     elf.OSABI
}

var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64", elf.EM_S390: "s390x"}

func (p elfPlatform) String() string {
	system := "linux"
	if p.abi != elf.ELFOSABI_NONE && p.abi != elf.ELFOSABI_LINUX {
		system = strings.TrimPrefix(p.abi.String(), "ELFOSABI_")
	}
	return strings.ToLower(system + "/" + cmp.Or(architectures[p.machine], strings.TrimPrefix(p.machine.String(), "EM_")))
}

func readPlatform(file io.Reader) (elfPlatform, error) {
	head := make([]byte, elfHeadSize)
	if _, err := io.ReadFull(file, head); err != nil || !bytes.HasPrefix(head, []byte(elf.ELFMAG)) {
		return elfPlatform{}, err
	}
	var order binary.ByteOrder = binary.LittleEndian
	if elf.Data(head[elf.EI_DATA]) == elf.ELFDATA2MSB {
		order = binary.BigEndian
	}
	return elfPlatform{elf.Machine(order.Uint16(head[18:])), elf.OSABI(head[elf.EI_OSABI])}, nil
}

// checkPrograms tells a root file system's platform by its shell, or else by
// most of its commands, or else by most of its programs. Counting all at once
// would mistake a cross-compiler's image for one of its target.
func (t *tree) checkPrograms() error {
	for _, places := range [][]string{{"bin/sh"}, {"bin", "sbin", "usr/bin", "usr/sbin", "usr/local/bin"}, {"."}} {
		votes := map[string]int{}
		for _, place := range places {
			if found, err := t.walk(place, false); err == nil && found.inode != nil {
				found.countPrograms(votes)
			}
		}
		if len(votes) == 0 {
			continue
		}
		most := slices.MaxFunc(slices.Sorted(maps.Keys(votes)), func(a, b string) int { return votes[a] - votes[b] })
		if votes[guestPlatform] < votes[most] {
			return wrongPlatform(most)
		}
		return nil
	}
	return errors.New("the tar has no manifest and no Linux program, so it is neither a saved image nor a root file system")
}

func (n *inode) countPrograms(votes map[string]int) {
	if n.platform != (elfPlatform{}) {
		votes[n.platform.String()]++
	}
	for _, c := range n.children {
		c.countPrograms(votes)
	}
}
