package expression

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"

	"github.com/stagehost/stagehost/api/abi"
)

// checkCost is what an expression costs besides one for each byte.
const checkCost = 100

// Check finds the type and variables of each expression, and spends from the budget.
func Check(request abi.CELRequest, budget *int64) (abi.CELChecked, error) {
	base, err := baseEnv()
	if err != nil {
		return abi.CELChecked{}, err
	}
	checked := abi.CELChecked{Results: []abi.CELType{}, Schemas: map[string]json.RawMessage{}}
	objects := &objectTypes{Provider: base.CELTypeProvider(), schemas: map[string]*schema{conditionType.TypeName(): conditionSchema}, formats: request.Formats}
	typed, loose := []cel.EnvOption{cel.CustomTypeProvider(objects)}, []cel.EnvOption{}
	names := map[string]bool{}
	for _, variable := range request.Variables {
		*budget -= checkCost + int64(len(variable.Schema)/bytesPerCost)
		if *budget < 0 {
			return checked, ErrOverBudget
		}
		s, err := schemaReader{request.Formats}.declared(variable)
		if err != nil {
			return checked, err
		}
		names[variable.Name] = true
		typed, loose = append(typed, cel.Variable(variable.Name, objects.typeOf(variable.Name, s))), append(loose, cel.Variable(variable.Name, cel.DynType))
		if part := s.conversions(); part != nil {
			checked.Schemas[variable.Name], _ = json.Marshal(part) // plain structs
		}
	}
	typedEnv, err := base.Extend(typed...)
	if err != nil {
		return checked, err
	}
	looseEnv := sync.OnceValues(func() (*cel.Env, error) { return base.Extend(loose...) }) // few requests need it

	for _, text := range request.Expressions {
		*budget -= checkCost + int64(len(text))
		if *budget < 0 {
			return checked, ErrOverBudget
		}
		compiled, issues := typedEnv.Compile(text)
		if issues.Err() != nil && isAboutObjects(issues) {
			env, err := looseEnv()
			if err != nil {
				return checked, err
			}
			compiled, issues = env.Compile(text)
		}
		if issues.Err() != nil {
			checked.Results = append(checked.Results, abi.CELType{Error: describe(issues).Error()})
			continue
		}
		if decodesMadeBytes(compiled.NativeRep()) {
			checked.Results = append(checked.Results, abi.CELType{Error: base64Decode + " takes a string, or a Secret's value"})
			continue
		}
		used := map[string]bool{}
		collectVariables(ast.NavigateAST(compiled.NativeRep()), names, used)
		result := abi.CELType{Variables: slices.Sorted(maps.Keys(used)), Functions: functionsIn(compiled.NativeRep())}
		result.Schema, _ = json.Marshal(objects.schemaOf(compiled.OutputType())) // plain structs
		*budget -= int64(len(result.Schema) / bytesPerCost)
		checked.Results = append(checked.Results, result)
	}
	return checked, nil
}

// isAboutObjects reports whether the checker minds only that objects are not maps, which at run time they are.
func isAboutObjects(issues *cel.Issues) bool {
	return !slices.ContainsFunc(issues.Errors(), func(issue *cel.Error) bool { return !strings.Contains(issue.Message, objectPrefix) })
}

// collectVariables leaves out the names that a comprehension binds.
func collectVariables(e ast.NavigableExpr, visible, used map[string]bool) {
	if e.Kind() == ast.IdentKind && visible[e.AsIdent()] {
		used[e.AsIdent()] = true
	}
	inner := visible
	loop := e.AsComprehension()
	if e.Kind() == ast.ComprehensionKind {
		inner = maps.Clone(visible)
		for _, name := range []string{loop.IterVar(), loop.IterVar2(), loop.AccuVar()} {
			delete(inner, name)
		}
	}
	for _, child := range e.Children() {
		if e.Kind() == ast.ComprehensionKind && (child.ID() == loop.IterRange().ID() || child.ID() == loop.AccuInit().ID()) {
			collectVariables(child, visible, used)
		} else {
			collectVariables(child, inner, used)
		}
	}
}

func callsIn(checked *ast.AST) []ast.NavigableExpr {
	return ast.MatchDescendants(ast.NavigateAST(checked), ast.KindMatcher(ast.CallKind))
}

func functionsIn(checked *ast.AST) (names []string) {
	for _, e := range callsIn(checked) {
		if call := e.AsCall(); !call.IsMemberFunction() && unicode.IsLetter(rune(call.FunctionName()[0])) {
			names = append(names, call.FunctionName())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// decodesMadeBytes finds base64.decode(bytes(text)) and the like, which would not be decoded.
func decodesMadeBytes(checked *ast.AST) bool {
	return slices.ContainsFunc(callsIn(checked), func(e ast.NavigableExpr) bool {
		if e.AsCall().FunctionName() != base64Decode {
			return false
		}
		arg := e.AsCall().Args()[0]
		name := arg.AsCall().FunctionName()
		isMade := arg.Kind() == ast.LiteralKind || arg.Kind() == ast.CallKind && name != operators.Index && !slices.Contains(freeCalls, name)
		return isMade && checked.GetType(arg.ID()).Kind() == types.BytesKind
	})
}
