package importer

import (
	"bytes"
	"cmp"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/module"
)

// edit changes one function of a library, or with no function only adds to its package.
type edit struct {
	// function is Name, or Type.Name for a method.
	function string
	// At most one of the next four is set. In body, RESULT stands for the type of the first result.
	body    string
	prepend string
	swap    [2]string
	remove  bool
	// declare is a Go file with no package clause.
	declare string
	// onlyShrinks is set if the operator works without the edit, which is then skipped where it does not fit.
	onlyShrinks bool
}

// overlay holds files by their paths. A nil one is taken out of the build.
type overlay map[string][]byte

func (o overlay) read(name string) ([]byte, error) {
	if text, isEdited := o[name]; isEdited {
		return text, nil
	}
	return os.ReadFile(name)
}

// apply lays an edit over a package.
func (o overlay) apply(p *goPackage, e edit) error {
	if e.declare != "" {
		name := "zz_stagehost_" + strings.ToLower(strings.ReplaceAll(e.function, ".", "")) + "0.go" // the digit keeps it from naming a GOOS
		o[filepath.Join(p.Dir, name)] = []byte("package " + p.Name + "\n\n" + e.declare + "\n")
	}
	if e.function == "" {
		return nil
	}
	shortName := e.function[strings.LastIndex(e.function, ".")+1:]
	for _, name := range p.GoFiles {
		name = filepath.Join(p.Dir, name)
		text, err := o.read(name)
		if err != nil {
			return err
		}
		if !bytes.Contains(text, []byte(" "+shortName+"(")) && !bytes.Contains(text, []byte(" "+shortName+"[")) {
			continue
		}
		edited, found, err := editFunctions(text, func(function string) *edit {
			if function == e.function {
				return &e
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if found {
			o[name] = edited
			return nil
		}
	}
	if e.onlyShrinks {
		return nil
	}
	return fmt.Errorf("package %s has no function %s, so this version of it cannot be imported", p.ImportPath, e.function)
}

func functionName(f *ast.FuncDecl) string {
	if f.Recv == nil || len(f.Recv.List) == 0 {
		return f.Name.Name
	}
	return rootName(f.Recv.List[0].Type) + "." + f.Name.Name
}

// rootName is the identifier that an expression such as *a.b[c] begins with.
func rootName(expression ast.Expr) string {
	if root := rootOf(expression); root != nil {
		return root.Name
	}
	return ""
}

func rootOf(expression ast.Expr) *ast.Ident {
	switch e := expression.(type) {
	case *ast.Ident:
		return e
	case *ast.StarExpr:
		return rootOf(e.X)
	case *ast.ParenExpr:
		return rootOf(e.X)
	case *ast.SelectorExpr:
		return rootOf(e.X)
	case *ast.IndexExpr:
		return rootOf(e.X)
	case *ast.IndexListExpr:
		return rootOf(e.X)
	}
	return nil
}

// editFunctions makes the edit that pick gives for each function, and drops the imports that are then unused. Lines keep their
// numbers, so that a stack trace can be read against the library's own source.
func editFunctions(text []byte, pick func(function string) *edit) (edited []byte, found bool, _ error) {
	file, err := parseGo(text)
	if err != nil {
		return nil, false, err
	}
	var changes []splice
	for _, declaration := range file.Decls {
		f, isFunction := declaration.(*ast.FuncDecl)
		if !isFunction || f.Body == nil {
			continue
		}
		if e := pick(functionName(f)); e != nil {
			change, err := e.spliceIn(f, text)
			if err != nil {
				return nil, false, err
			}
			changes = append(changes, change)
		}
	}
	if len(changes) == 0 {
		return text, false, nil
	}
	edited = spliceAll(text, changes)
	after, err := parseGo(edited)
	if err != nil {
		return nil, false, err
	}
	usedBefore, usedAfter := qualifiersIn(file), qualifiersIn(after)
	changes = nil
	for _, declaration := range after.Decls {
		imports, _ := declaration.(*ast.GenDecl)
		if imports == nil || imports.Tok != token.IMPORT {
			continue
		}
		for _, spec := range imports.Specs {
			if name := localName(spec.(*ast.ImportSpec)); usedBefore[name] && !usedAfter[name] {
				changes = append(changes, splice{offset(spec.Pos()), offset(spec.End()), `_ "unsafe"`})
			}
		}
	}
	return spliceAll(edited, changes), true, nil
}

func (e *edit) spliceIn(f *ast.FuncDecl, text []byte) (splice, error) {
	body := splice{from: offset(f.Body.Lbrace) + 1, to: offset(f.Body.Rbrace)}
	switch {
	case e.remove:
		return splice{from: offset(f.Pos()), to: offset(f.End())}, nil
	case e.prepend != "":
		return splice{body.from, body.from, e.prepend + ";"}, nil
	case e.swap[0] != "":
		at := bytes.Index(text[body.from:body.to], []byte(e.swap[0]))
		if at < 0 {
			return splice{}, fmt.Errorf("function %s is not as stagehost knows it, so this version cannot be imported", e.function)
		}
		return splice{body.from + at, body.from + at + len(e.swap[0]), e.swap[1]}, nil
	}
	body.text = e.body
	if results := f.Type.Results; results != nil {
		first := results.List[0].Type
		body.text = strings.ReplaceAll(e.body, "RESULT", string(text[offset(first.Pos()):offset(first.End())]))
	}
	return body, nil
}

// parseGo parses a file on its own, so that a position is an offset plus one.
func parseGo(text []byte) (*ast.File, error) {
	return parser.ParseFile(token.NewFileSet(), "", text, 0)
}

func offset(position token.Pos) int { return int(position) - 1 }

// qualifiersIn returns the names before a dot that are declared nowhere in the file.
func qualifiersIn(file *ast.File) map[string]bool {
	names := map[string]bool{}
	ast.Inspect(file, func(node ast.Node) bool {
		if selector, isSelector := node.(*ast.SelectorExpr); isSelector {
			if name, isName := selector.X.(*ast.Ident); isName && name.Obj == nil {
				names[name.Name] = true
			}
		}
		return true
	})
	return names
}

func localName(spec *ast.ImportSpec) string {
	if spec.Name != nil {
		return spec.Name.Name
	}
	importPath, _ := strconv.Unquote(spec.Path.Value) // it has been parsed
	unversioned, _, _ := module.SplitPathVersion(importPath)
	return path.Base(unversioned)
}

// splice puts a text with no line break in the place of some bytes.
type splice struct {
	from, to int
	text     string
}

func spliceAll(text []byte, changes []splice) (edited []byte) {
	slices.SortFunc(changes, func(a, b splice) int { return cmp.Compare(a.from, b.from) })
	var done int
	for _, change := range changes {
		edited = append(edited, text[done:change.from]...)
		edited = append(edited, change.text...)
		edited = append(edited, strings.Repeat("\n", bytes.Count(text[change.from:change.to], []byte("\n")))...)
		done = change.to
	}
	return append(edited, text[done:]...)
}
