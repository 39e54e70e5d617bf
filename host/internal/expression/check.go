package expression

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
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
	objects := &objectTypes{Provider: base.CELTypeProvider(), schemas: map[string]*schema{}}
	typed, loose := []cel.EnvOption{cel.CustomTypeProvider(objects)}, []cel.EnvOption{}
	names := map[string]bool{}
	for _, variable := range request.Variables {
		*budget -= checkCost + int64(len(variable.Schema)/bytesPerCost)
		if *budget < 0 {
			return checked, ErrOverBudget
		}
		s, err := declared(variable)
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
	looseEnv, err := base.Extend(loose...)
	if err != nil {
		return checked, err
	}

	for _, text := range request.Expressions {
		*budget -= checkCost + int64(len(text))
		if *budget < 0 {
			return checked, ErrOverBudget
		}
		compiled, issues := typedEnv.Compile(text)
		if issues.Err() != nil && isAboutObjects(issues) {
			compiled, issues = looseEnv.Compile(text)
		}
		if issues.Err() != nil {
			checked.Results = append(checked.Results, abi.CELType{Error: describe(issues).Error()})
			continue
		}
		used := map[string]bool{}
		collectVariables(ast.NavigateAST(compiled.NativeRep()), names, used)
		result := abi.CELType{Variables: slices.Sorted(maps.Keys(used))}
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

const objectPrefix = "object:"

// objectTypes names each object by its path, as the checker comes to it.
type objectTypes struct {
	types.Provider
	schemas map[string]*schema
}

var scalars = map[string]*types.Type{"string": types.StringType, "integer": types.IntType, "number": types.DoubleType, "boolean": types.BoolType}

func (o *objectTypes) typeOf(path string, s *schema) *types.Type {
	switch {
	case s.Format == dateTime: // some write it as a timestamp, and some as a string
	case scalars[s.Type] != nil:
		return scalars[s.Type]
	case s.Items != nil:
		return types.NewListType(o.typeOf(path+"[]", s.Items))
	case s.Values != nil:
		return types.NewMapType(types.StringType, o.typeOf(path+"[]", s.Values))
	case len(s.Properties) > 0:
		o.schemas[objectPrefix+path] = s
		return types.NewObjectType(objectPrefix + path)
	}
	return types.DynType
}

func (o *objectTypes) FindStructType(name string) (*types.Type, bool) {
	if o.schemas[name] == nil {
		return o.Provider.FindStructType(name)
	}
	return types.NewTypeTypeWithParam(types.NewObjectType(name)), true
}

func (o *objectTypes) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	s := o.schemas[name]
	switch {
	case s == nil:
		return o.Provider.FindStructFieldType(name, field)
	case s.Properties[field] == nil:
		return &types.FieldType{Type: types.DynType}, s.Open
	}
	return &types.FieldType{Type: o.typeOf(strings.TrimPrefix(name, objectPrefix)+"."+field, s.Properties[field])}, true
}

func (o *objectTypes) schemaOf(t *types.Type) *schema {
	switch t.Kind() {
	case types.StringKind, types.BytesKind, types.TimestampKind, types.DurationKind:
		return &schema{Type: "string"}
	case types.IntKind, types.UintKind:
		return &schema{Type: "integer"}
	case types.DoubleKind:
		return &schema{Type: "number"}
	case types.BoolKind:
		return &schema{Type: "boolean"}
	case types.ListKind:
		return &schema{Type: "array", Items: o.itemSchemaOf(t.Parameters()[0])}
	case types.MapKind:
		return &schema{Type: "object", Values: o.itemSchemaOf(t.Parameters()[1])}
	}
	if t.TypeName() == types.OptionalType.TypeName() && len(t.Parameters()) == 1 {
		return o.schemaOf(t.Parameters()[0])
	}
	if s := o.schemas[t.TypeName()]; s != nil {
		return s
	}
	return anything
}

// itemSchemaOf allows for the null that an empty optional becomes.
func (o *objectTypes) itemSchemaOf(t *types.Type) *schema {
	s := *o.schemaOf(t)
	s.Nullable = t.TypeName() == types.OptionalType.TypeName()
	return &s
}
