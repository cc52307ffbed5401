package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"testing"
)

// A reader skims the header of an if or a switch for its condition, and misses what else it changes.
// So it may declare variables, or assign to err alone, and do nothing else.
func TestNoHeaderHasASideEffect(t *testing.T) {
	positions := token.NewFileSet()
	err := filepath.WalkDir("../..", func(name string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(name) != ".go" {
			return err
		}
		file, err := parser.ParseFile(positions, name, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if init := initOf(node); init != nil && !harmless(init) {
				t.Errorf("%s: give this statement a line of its own", positions.Position(init.Pos()))
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func initOf(node ast.Node) ast.Stmt {
	switch node := node.(type) {
	case *ast.IfStmt:
		return node.Init
	case *ast.SwitchStmt:
		return node.Init
	case *ast.TypeSwitchStmt:
		return node.Init
	}
	return nil
}

func harmless(init ast.Stmt) bool {
	assignment, is := init.(*ast.AssignStmt)
	if !is {
		return false
	}
	first, named := assignment.Lhs[0].(*ast.Ident)
	return assignment.Tok == token.DEFINE || len(assignment.Lhs) == 1 && named && first.Name == "err"
}
