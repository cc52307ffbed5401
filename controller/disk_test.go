package controller

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pacer-vm/pacer/api"
)

func TestWhoGivesUpDiskSpace(t *testing.T) {
	user := func(promised bool, reserved, written api.Bytes) DiskUser {
		return DiskUser{promised, reserved, written, written}
	}
	const nobody = -1
	for name, c := range map[string]struct {
		users []DiskUser
		want  int
	}{
		"one may borrow what is free":                {[]DiskUser{user(true, 30, 0), user(false, 10, 70)}, nobody},
		"but not what is reserved and unused":        {[]DiskUser{user(true, 30, 0), user(false, 10, 71)}, 1},
		"even for a guest with no promise":           {[]DiskUser{user(false, 30, 0), user(false, 10, 71)}, 1},
		"the largest borrower goes":                  {[]DiskUser{user(false, 50, 60), user(false, 10, 45)}, 1},
		"a promise outranks a guest within its own":  {[]DiskUser{user(false, 60, 50), user(true, 60, 0)}, 0},
		"but only for room that is really taken":     {[]DiskUser{user(false, 60, 40), user(true, 60, 0)}, nobody},
		"a promised borrower yields to another":      {[]DiskUser{user(true, 60, 0), user(true, 10, 50)}, 1},
		"promises within their own are left to hope": {[]DiskUser{user(true, 60, 60), user(true, 60, 10)}, nobody},
	} {
		got, found := DiskVictim(100, c.users)
		if !found {
			got = nobody
		}
		if got != c.want {
			t.Errorf("%s: guest %d goes, want %d", name, got, c.want)
		}
	}
}

func TestOnceTheVictimsHaveGoneEveryPromiseHasItsDiskSpace(t *testing.T) {
	const room = 1000
	for seed := range uint64(2000) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var users []DiskUser
		unsold := api.Bytes(room)
		for range 8 {
			u := DiskUser{Reserved: api.Bytes(rng.IntN(300)), Written: api.Bytes(rng.IntN(400))}
			u.Used, u.Promised = u.Written, rng.IntN(2) == 0 && u.Reserved <= unsold
			if u.Promised {
				unsold -= u.Reserved
			}
			users = append(users, u)
		}
		for i, found := DiskVictim(room, users); found; i, found = DiskVictim(room, users) {
			if users[i].Promised && users[i].Borrowed() == 0 {
				t.Fatalf("seed %d: a promised guest within its own space goes", seed)
			}
			users = slices.Delete(users, i, i+1)
		}
		free := api.Bytes(room)
		for _, u := range users {
			free -= u.Used
			if u.Promised {
				free -= max(0, u.Reserved-u.Used)
			}
		}
		if free < 0 {
			t.Fatalf("seed %d: the promises lack %d", seed, -free)
		}
	}
}
