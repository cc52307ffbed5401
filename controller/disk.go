package controller

import (
	"github.com/pacer-vm/pacer/api"
)

// DiskUser is a guest's part of its host's disk.
type DiskUser struct {
	Promised bool      // its reservation holds now
	Reserved api.Bytes // for its files
	Written  api.Bytes // by the guest
	Used     api.Bytes // that, and any copy of its memory
}

// Borrowed is what it has written beyond what is reserved for it.
func (u DiskUser) Borrowed() api.Bytes { return max(0, u.Written-u.Reserved) }

func (u DiskUser) claim() api.Bytes { return max(u.Reserved, u.Used) }

// DiskVictim returns the guest that must stop so that the rest have their disk space, if one must.
//
// A guest may write beyond its reservation for as long as no other needs the room. The first to go are those that
// do so with no promise. Then go the others with no promise, but only for room that they really take. A promised
// guest goes last, and only if it has borrowed.
func DiskVictim(room api.Bytes, users []DiskUser) (victim int, found bool) {
	var claimed, needed api.Bytes
	for _, u := range users {
		claimed += u.claim()
		if u.Promised {
			needed += u.claim()
		} else {
			needed += u.Used
		}
	}
	for _, rule := range []struct {
		applies, promised bool
		excess            func(DiskUser) api.Bytes
	}{
		{claimed > room, false, DiskUser.Borrowed},
		{needed > room, false, func(u DiskUser) api.Bytes { return u.Used }},
		{needed > room, true, DiskUser.Borrowed},
	} {
		var most api.Bytes
		for i, u := range users {
			if rule.applies && u.Promised == rule.promised && rule.excess(u) > most {
				victim, most = i, rule.excess(u)
			}
		}
		if most > 0 {
			return victim, true
		}
	}
	return 0, false
}
