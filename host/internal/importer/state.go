package importer

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/stagehost/stagehost/host/internal/operator/wire"
)

// The search goes by names and knows no types, so that it needs no build. It may name a write that does no harm, and misses
// one that is made through an alias. Package guest also looks at the reconcilers themselves, for state in other modules' types.

// sharedState is how a variable is declared that is changed by its methods.
var sharedState = regexp.MustCompile(`\b(sync\.(Map|Mutex|RWMutex)|atomic\.\w+|rate\.NewLimiter|lru\.New\w*)\b`)

// stateSearch is the operator's own source.
type stateSearch struct {
	positions *token.FileSet
	// functions are by their names alone, methods too.
	functions map[string][]function
	structs   map[string][]*ast.StructType
	// lasting are the names of the reconcilers' types, and of the types that those hold.
	lasting map[string]bool
}

type function struct {
	*ast.FuncDecl
	// globals are the variables of its package.
	globals map[string]*ast.ValueSpec
}

// findState names what a reconcile may leave behind: a value in a reconciler or in a package's variable, or a goroutine. files are
// by package.
func findState(files [][]string, dir string) (findings []wire.Finding, _ error) {
	s := &stateSearch{positions: token.NewFileSet(), functions: map[string][]function{}, structs: map[string][]*ast.StructType{}, lasting: map[string]bool{}}
	for _, paths := range files {
		if err := s.addPackage(paths); err != nil {
			return nil, err
		}
	}
	for _, f := range s.functions["Reconcile"] {
		if f.takesRequest() {
			s.addLasting(f.receiverType())
		}
	}
	seen := map[string]bool{}
	add := func(findingType wire.FindingType, at ast.Node, what string) {
		place := s.positions.Position(at.Pos())
		name, _ := filepath.Rel(dir, place.Filename) // both are absolute
		if !seen[name+what] {
			seen[name+what] = true
			findings = append(findings, wire.Finding{Type: findingType, What: fmt.Sprintf("%s:%d %s", filepath.ToSlash(name), place.Line, what)})
		}
	}
	for _, f := range s.reachable() {
		s.eachWrite(f, func(target ast.Expr) { add(wire.FindingMemory, target, "changes "+types.ExprString(target)) })
		if started := f.unawaitedGoroutine(); started != nil {
			add(wire.FindingGoroutine, started, "starts one in a reconcile, and "+f.Name.Name+" does not wait for it")
		}
	}
	return findings, nil
}

// unawaitedGoroutine returns a go statement, unless the function receives from a channel or calls a Wait.
func (f function) unawaitedGoroutine() (started *ast.GoStmt) {
	var waits bool
	ast.Inspect(f.Body, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.GoStmt:
			started = n
			return false
		case *ast.UnaryExpr:
			waits = waits || n.Op == token.ARROW
		case *ast.SelectorExpr:
			waits = waits || n.Sel.Name == "Wait"
		}
		return true
	})
	if waits {
		return nil
	}
	return started
}

func (s *stateSearch) addPackage(paths []string) error {
	globals := map[string]*ast.ValueSpec{}
	for _, path := range paths {
		file, err := parser.ParseFile(s.positions, path, nil, parser.ParseComments)
		if err != nil {
			return err
		}
		if ast.IsGenerated(file) {
			continue
		}
		for _, declaration := range file.Decls {
			switch d := declaration.(type) {
			case *ast.FuncDecl:
				if d.Body != nil {
					s.functions[d.Name.Name] = append(s.functions[d.Name.Name], function{d, globals})
				}
			case *ast.GenDecl:
				s.addSpecs(d, globals)
			}
		}
	}
	return nil
}

func (s *stateSearch) addSpecs(declaration *ast.GenDecl, globals map[string]*ast.ValueSpec) {
	for _, spec := range declaration.Specs {
		switch spec := spec.(type) {
		case *ast.ValueSpec:
			for _, name := range spec.Names {
				globals[name.Name] = spec
			}
		case *ast.TypeSpec:
			if fields, isStruct := spec.Type.(*ast.StructType); isStruct {
				s.structs[spec.Name.Name] = append(s.structs[spec.Name.Name], fields)
			}
		}
	}
	delete(globals, "_")
}

// takesRequest tells a controller's Reconcile from a helper of that name, which is made anew in each reconcile.
func (f function) takesRequest() bool {
	results := f.Type.Results
	return f.Recv != nil && f.Type.Params.NumFields() == 2 && results.NumFields() == 2 && strings.HasSuffix(types.ExprString(results.List[0].Type), ".Result")
}

func (f function) receiverType() string {
	if f.Recv == nil {
		return ""
	}
	return rootName(f.Recv.List[0].Type)
}

func (s *stateSearch) addLasting(name string) {
	if s.lasting[name] || s.structs[name] == nil {
		return
	}
	s.lasting[name] = true
	for _, fields := range s.structs[name] {
		for _, field := range fields.Fields.List {
			eachName(field.Type, s.addLasting)
		}
	}
}

func eachName(within ast.Node, visit func(name string)) {
	ast.Inspect(within, func(node ast.Node) bool {
		if name, isName := node.(*ast.Ident); isName {
			visit(name.Name)
		}
		return true
	})
}

// reachable returns the functions that a Reconcile may call.
func (s *stateSearch) reachable() []function {
	found := slices.DeleteFunc(slices.Clone(s.functions["Reconcile"]), func(f function) bool { return !f.takesRequest() })
	isFound := map[*ast.FuncDecl]bool{}
	for _, f := range found {
		isFound[f.FuncDecl] = true
	}
	for i := 0; i < len(found); i++ {
		eachName(found[i].Body, func(name string) {
			for _, f := range s.functions[name] {
				if !isFound[f.FuncDecl] && name != "init" && name != "main" {
					isFound[f.FuncDecl] = true
					found = append(found, f)
				}
			}
		})
	}
	return found
}

func (s *stateSearch) eachWrite(f function, found func(target ast.Expr)) {
	check := func(targets ...ast.Expr) {
		for _, target := range targets {
			if root := rootOf(target); root != nil && (f.global(root) != nil || root != target && s.isLastingReceiver(f, root)) {
				found(target)
			}
		}
	}
	ast.Inspect(f.Body, func(node ast.Node) bool {
		switch n := node.(type) {
		case *ast.AssignStmt:
			if n.Tok != token.DEFINE {
				check(n.Lhs...)
			}
		case *ast.IncDecStmt:
			check(n.X)
		case *ast.CallExpr:
			method, isMethod := n.Fun.(*ast.SelectorExpr)
			if name := types.ExprString(n.Fun); (name == "delete" || name == "clear") && len(n.Args) > 0 {
				check(n.Args[0])
			} else if isMethod && isShared(f.global(rootOf(method.X))) {
				found(method.X)
			}
		}
		return true
	})
}

// global returns the declaration of the package's variable that a name, which may be nil, stands for.
func (f function) global(name *ast.Ident) *ast.ValueSpec {
	if name == nil {
		return nil
	}
	declared := f.globals[name.Name]
	if name.Obj != nil && name.Obj.Decl != declared { // a local one
		return nil
	}
	return declared
}

func (s *stateSearch) isLastingReceiver(f function, name *ast.Ident) bool {
	return s.lasting[f.receiverType()] && name.Obj != nil && name.Obj.Decl == f.Recv.List[0]
}

func isShared(variable *ast.ValueSpec) bool {
	return variable != nil && slices.ContainsFunc(append([]ast.Expr{variable.Type}, variable.Values...), func(e ast.Expr) bool {
		return e != nil && sharedState.MatchString(types.ExprString(e))
	})
}
