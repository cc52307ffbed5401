package guest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// account is who a program runs as.
type account struct {
	syscall.Credential
	home string
}

var root = account{home: "/root"}

// findAccount resolves an image's User, which is a name or a number with or
// without a :group, in that image's own passwd and group files. As under Docker,
// a number need not be in them, and naming a group drops the user's other groups.
func findAccount(spec, passwd, groups string) (account, error) {
	const name, id, primaryGroup, members, home = 0, 2, 3, 3, 5
	user, group, _ := strings.Cut(spec, ":")
	user = cmp.Or(user, "0")
	a := account{home: "/"}

	entry := findEntry(passwd, user, home+1)
	if entry != nil {
		user, a.home = entry[id], cmp.Or(entry[home], a.home)
		a.Gid, _ = number(entry[primaryGroup])
	}
	var ok bool
	a.Uid, ok = number(user)
	if !ok {
		return account{}, fmt.Errorf("the image's user %q is not in its /etc/passwd", user)
	}

	if group != "" {
		if entry := findEntry(groups, group, id+1); entry != nil {
			group = entry[id]
		}
		a.Gid, ok = number(group)
		if !ok {
			return account{}, fmt.Errorf("the image's group %q is not in its /etc/group", group)
		}
	} else if entry != nil {
		for _, g := range entries(groups, members+1) {
			if gid, ok := number(g[id]); ok && slices.Contains(strings.Split(g[members], ","), entry[name]) {
				a.Groups = append(a.Groups, gid)
			}
		}
	}
	return a, nil
}

// entries returns the lines of a table that have enough fields.
func entries(table string, fields int) (all [][]string) {
	for line := range strings.Lines(table) {
		if entry := strings.Split(strings.TrimSpace(line), ":"); len(entry) >= fields {
			all = append(all, entry)
		}
	}
	return all
}

func findEntry(table, nameOrID string, fields int) []string {
	for _, entry := range entries(table, fields) {
		if entry[0] == nameOrID || entry[2] == nameOrID {
			return entry
		}
	}
	return nil
}

func number(text string) (uint32, bool) {
	n, err := strconv.ParseUint(text, 10, 32)
	return uint32(n), err == nil
}
