// Package layout holds the source tree to the rules in docs/architecture.md.
package layout

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/pacer-vm/pacer/"

// ours lists which of Pacer's packages each may import. The longest key that
// holds a package is its rule, and "x/..." is x and all below it.
var ours = map[string][]string{
	"api":                 {"internal/rest"},
	"admission":           {"api", "admission/...", "internal/model", "internal/times"},
	"controller":          {"api", "internal/model"},
	"controller/agent":    {"api", "admission", "admission/checkpoint", "controller", "controller/agent/...", "hypervisor", "vmimages", "vmimages/protocol", "internal/..."},
	"hypervisor":          {"api", "hypervisor", "internal/programs", "internal/wait"},
	"vmimages":            {"vmimages/protocol", "internal/programs"},
	"vmimages/pack":       {"api", "internal/diskformat", "internal/programs"},
	"vmimages/guest":      {"vmimages/protocol"},
	"vmimages/protocol":   {},
	"cluster":             {"api", "admission/...", "controller", "cluster/internal/...", "internal/agentapi", "internal/diskformat", "internal/join", "internal/model", "internal/plot", "internal/recurrence", "internal/rest", "internal/times", "internal/wait"},
	"cluster/simulator":   {"api", "admission/...", "cluster/internal/liveness", "cluster/internal/present", "cluster/internal/scheduler", "cluster/internal/state", "internal/agentapi", "internal/times", "controller", "internal/model", "vmimages/protocol"},
	"cmd/pacer-guest":     {"vmimages/guest", "vmimages/protocol"},
	"cmd/pacer":           {"..."},
	"internal/model":      {"api"},
	"internal/recurrence": {"api"},
	"internal/rest":       {},
	"internal":            {"..."},
	"tests":               {"..."},
}

// theirs gives each of these libraries one importer.
var theirs = map[string]string{
	"github.com/digitalocean/go-libvirt":  "hypervisor",
	"github.com/digitalocean/go-qemu":     "hypervisor",
	"libvirt.org":                         "hypervisor",
	"github.com/hashicorp/raft":           "cluster",
	"github.com/hashicorp/raft-boltdb/v2": "cluster",
}

// pure packages take the time as an argument and do no I/O.
var (
	pure   = []string{"admission", "admission/broker", "admission/checkpoint", "admission/history", "admission/predict", "admission/reliability", "admission/stages", "controller", "cluster/internal/liveness", "cluster/internal/present", "cluster/internal/scheduler", "cluster/internal/state", "cluster/simulator", "internal/model", "internal/times"}
	impure = []string{"os", "net", "io", "log", "syscall", "context", "sync", "crypto/rand"}
)

func within(name, root string) bool { return name == root || strings.HasPrefix(name, root+"/") }

func allows(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(p string) bool {
		root, tree := strings.CutSuffix(p, "/...")
		return p == "..." || p == name || tree && within(name, root)
	})
}

// objection says why pkg may not import name, if it may not.
func objection(pkg, name string) string {
	if name == "C" {
		return "Pacer builds without cgo"
	}
	for library, owner := range theirs {
		if within(name, library) && pkg != owner {
			return "only " + owner + " may"
		}
	}
	if slices.Contains(pure, pkg) && slices.ContainsFunc(impure, func(root string) bool { return within(name, root) }) {
		return "it is pure, so that the simulator can run it"
	}
	name, isOurs := strings.CutPrefix(name, module)
	if !isOurs {
		return ""
	}
	for dir := pkg; dir != "."; dir = path.Dir(dir) {
		if allowed, ruled := ours[dir]; ruled {
			if allows(allowed, name) {
				return ""
			}
			return "of Pacer it may import only [" + strings.Join(allowed, " ") + "]"
		}
	}
	return "it has no place in the layout"
}

func TestImportsFollowTheLayout(t *testing.T) {
	tree, files := os.DirFS("../.."), 0
	err := fs.WalkDir(tree, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(tree, name)
		if err != nil {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.ImportsOnly)
		if err != nil {
			return err
		}
		files++
		for _, spec := range file.Imports {
			if why := objection(path.Dir(name), strings.Trim(spec.Path.Value, `"`)); why != "" {
				t.Errorf("%s imports %s, but %s", name, spec.Path.Value, why)
			}
		}
		if slices.Contains(pure, path.Dir(name)) && strings.Contains(string(source), "time.Now(") {
			t.Errorf("%s reads the clock, but it is pure and must be given the time", name)
		}
		return nil
	})
	if err != nil || files == 0 {
		t.Fatalf("read %d files: %v", files, err)
	}
}

func TestTheRulesCatchABreach(t *testing.T) {
	for _, breach := range [][2]string{
		{"api", module + "admission"},
		{"admission", "net/http"},
		{"cluster/internal/state", "github.com/hashicorp/raft"},
		{"controller/agent", "github.com/digitalocean/go-libvirt"},
		{"vmimages/guest", module + "api"},
		{"stray", module + "api"},
	} {
		if objection(breach[0], breach[1]) == "" {
			t.Errorf("%s may import %s", breach[0], breach[1])
		}
	}
}
