package hypervisor

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/digitalocean/go-libvirt"
	"golang.org/x/sys/unix"
	"libvirt.org/go/libvirtxml"

	"github.com/pacer-vm/pacer/api"
	"github.com/pacer-vm/pacer/internal/wait"
)

// MemoryFile is where in a guest's Dir Snapshot writes its memory, and Load reads that.
const MemoryFile = "memory"

// overlaySuffix is added to the name of a disk for the file that takes its writes after a snapshot.
const overlaySuffix = ".writes"

// Snapshot writes a running guest's memory to MemoryFile, and leaves the files of some of its disks as they
// were at that instant until the guest is settled. It returns for how long the guest was paused.
func (h *Libvirt) Snapshot(ctx context.Context, name string, disks []string) (pause time.Duration, err error) {
	memory := filepath.Join(h.guestDir(name), MemoryFile)
	stopFlushing := flushWhileWritten(h.daemon.local(memory))
	defer stopFlushing()
	pausedAt, err := h.whileCopying(ctx, name, func(_, _ api.Bytes) {}, func(rpc *libvirt.Libvirt, handle libvirt.Domain) error {
		d, err := describeDomain(rpc, handle)
		if err != nil {
			return err
		}
		text, err := snapshotXML(d, memory, disks).Marshal()
		if err != nil {
			return err
		}
		const flags = libvirt.DomainSnapshotCreateLive | libvirt.DomainSnapshotCreateAtomic | libvirt.DomainSnapshotCreateNoMetadata
		_, err = rpc.DomainSnapshotCreateXML(handle, text, uint32(flags))
		return err
	})
	return time.Since(pausedAt), err
}

func describeDomain(rpc *libvirt.Libvirt, handle libvirt.Domain) (d libvirtxml.Domain, err error) {
	text, err := rpc.DomainGetXMLDesc(handle, 0)
	if err == nil {
		err = d.Unmarshal(text)
	}
	return d, err
}

func snapshotXML(d libvirtxml.Domain, memory string, frozen []string) *libvirtxml.DomainSnapshot {
	snapshot := &libvirtxml.DomainSnapshot{
		Memory: &libvirtxml.DomainSnapshotMemory{Snapshot: "external", File: memory}, Disks: &libvirtxml.DomainSnapshotDisks{},
	}
	for _, disk := range d.Devices.Disks {
		entry, file := libvirtxml.DomainSnapshotDisk{Name: disk.Target.Dev, Snapshot: "no"}, disk.Source.File.File
		if disk.ReadOnly == nil && slices.Contains(frozen, filepath.Base(file)) {
			entry.Snapshot, entry.Driver = "external", &libvirtxml.DomainDiskDriver{Type: "qcow2"}
			entry.Source = &libvirtxml.DomainDiskSource{File: &libvirtxml.DomainDiskSourceFile{File: file + overlaySuffix}}
		}
		snapshot.Disks.Disks = append(snapshot.Disks.Disks, entry)
	}
	return snapshot
}

// flushWhileWritten keeps a growing file on its way to the disk. libvirt syncs a memory file before it lets
// the guest go on, so what is still unwritten then adds to the pause.
func flushWhileWritten(path string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var flushing sync.WaitGroup
	flushing.Go(func() {
		for wait.For(ctx, 20*time.Millisecond) {
			if file, err := os.Open(path); err == nil { // or it is not there yet
				_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE) // it only saves time
				file.Close()
			}
		}
	})
	return func() {
		cancel()
		flushing.Wait()
	}
}

// mergeOverlays moves what has been written since a snapshot into the disks themselves, while the guest runs.
func mergeOverlays(ctx context.Context, rpc *libvirt.Libvirt, handle libvirt.Domain) error {
	d, err := describeDomain(rpc, handle)
	if err != nil {
		return err
	}
	for _, disk := range d.Devices.Disks {
		if !strings.HasSuffix(disk.Source.File.File, overlaySuffix) {
			continue
		}
		if disk.Mirror == nil { // or an earlier try has begun it
			err = rpc.DomainBlockCommit(handle, disk.Target.Dev, nil, nil, 0, libvirt.DomainBlockCommitActive|libvirt.DomainBlockCommitShallow)
		}
		if err == nil {
			err = pivot(ctx, rpc, handle, disk.Target.Dev)
		}
		if err != nil {
			return fmt.Errorf("merging what was written to %s during a snapshot: %w", disk.Serial, err)
		}
	}
	return nil
}

// pivot puts a guest back on a disk, once a merge into that has caught up with it.
func pivot(ctx context.Context, rpc *libvirt.Libvirt, handle libvirt.Domain, target string) error {
	for {
		err := rpc.DomainBlockJobAbort(handle, target, libvirt.DomainBlockJobAbortPivot)
		if !hasCode(err, libvirt.ErrBlockCopyActive) {
			return err
		}
		if !wait.For(ctx, 50*time.Millisecond) {
			return ctx.Err()
		}
	}
}

func (h *Libvirt) removeSnapshot(name string) error {
	dir := h.daemon.local(h.guestDir(name))
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() == MemoryFile || strings.HasSuffix(entry.Name(), overlaySuffix) {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

// Load makes a guest from the MemoryFile and the disks in its Dir, which may come from a snapshot on
// another host. It is paused until it is settled.
func (h *Libvirt) Load(ctx context.Context, s Spec) error {
	text, err := h.prepareXML(ctx, s)
	if err != nil {
		return err
	}
	memory := filepath.Join(h.guestDir(s.Name), MemoryFile)
	if err := replaceDomain(h.daemon.local(memory), text); err != nil {
		return err
	}
	return withConnection(ctx, h.daemon, func(rpc *libvirt.Libvirt) error {
		return rpc.DomainRestoreFlags(memory, nil, uint32(libvirt.DomainSavePaused))
	})
}

// saveHeader begins libvirt's file of a guest's memory. The domain's XML follows it, with 64 KiB
// to spare, and then QEMU's own stream. See virQEMUSaveHeader in libvirt's qemu_saveimage.h.
type saveHeader struct {
	Magic                        [16]byte
	Version, XMLLength           uint32
	WasRunning, Format, CookieAt uint32
	_                            [14]uint32
}

// replaceDomain writes a domain's XML over that in a memory file. libvirt can be given other XML, but not with another
// name. And it would still read the old, by which one host could have another's libvirtd open any file.
func replaceDomain(path, domainXML string) error {
	const magic, version, longest = "LibvirtQemudSave", 2, 16 << 20
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	var header saveHeader
	if err := binary.Read(file, binary.NativeEndian, &header); err != nil {
		return fmt.Errorf("reading its memory's header: %w", err)
	}
	if string(header.Magic[:]) != magic || header.Version != version || int(header.XMLLength) <= len(domainXML) || header.XMLLength > longest {
		return errors.New("its memory is not in the form that libvirt saves")
	}
	header.CookieAt = 0
	start, err := binary.Append(nil, binary.NativeEndian, header)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(slices.Concat(start, []byte(domainXML), make([]byte, int(header.XMLLength)-len(domainXML))), 0)
	return err
}
