package expression

import (
	"fmt"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

const newConditionName = "runtime.newCondition"

var (
	conditionKeys     = []string{"type", "status", "reason", "message"}
	conditionStatuses = []string{"True", "False", "Unknown"}
	// conditionType is for the checker. At run time a condition is a map with all its keys.
	conditionType   = types.NewObjectType("condition")
	conditionSchema = &schema{Type: "object", Properties: map[string]*schema{
		"type": {Type: "string"}, "status": {Type: "string"}, "reason": {Type: "string"}, "message": {Type: "string"},
	}}
)

func conditionFunctions() []cel.EnvOption {
	return []cel.EnvOption{
		cel.Macros(cel.ReceiverMacro("newCondition", 1, expandNewCondition)),
		function(newConditionName, conditionType, newCondition, cel.MapType(cel.StringType, cel.StringType)),
		function("runtime.condition", conditionType, findCondition, cel.DynType, cel.StringType),
	}
}

// expandNewCondition quotes the keys of runtime.newCondition({type: ...}), and refuses what is plainly wrong.
func expandNewCondition(factory cel.MacroExprFactory, target ast.Expr, args []ast.Expr) (ast.Expr, *cel.Error) {
	if target.Kind() != ast.IdentKind || target.AsIdent() != "runtime" {
		return nil, nil
	}
	var entries []ast.EntryExpr
	var keys []string
	for _, entry := range args[0].AsMap().Entries() {
		key, value := entry.AsMapEntry().Key().AsIdent(), entry.AsMapEntry().Value()
		if !slices.Contains(conditionKeys, key) || slices.Contains(keys, key) {
			return nil, factory.NewError(entry.AsMapEntry().Key().ID(), newConditionName+" takes type, status, reason and message, each once and with no quotes")
		}
		if text, isText := value.AsLiteral().(types.String); isText && whyNotInCondition(key, text) != "" {
			return nil, factory.NewError(value.ID(), whyNotInCondition(key, text))
		}
		keys = append(keys, key)
		entries = append(entries, factory.NewMapEntry(factory.NewLiteral(types.String(key)), value, false))
	}
	if !slices.Contains(keys, "type") || !slices.Contains(keys, "status") {
		return nil, factory.NewError(args[0].ID(), newConditionName+" needs at least {type: ..., status: ...}, written out")
	}
	return factory.NewCall(newConditionName, factory.NewMap(entries...)), nil
}

func whyNotInCondition(key string, value types.String) string {
	switch {
	case key == "type" && value == "":
		return newConditionName + ": type must not be empty"
	case key == "status" && !slices.Contains(conditionStatuses, string(value)):
		return fmt.Sprintf("%s: status must be one of True, False, Unknown, and is %.40q", newConditionName, string(value))
	}
	return ""
}

func newCondition(args ...ref.Val) ref.Val {
	for _, key := range conditionKeys {
		value := fieldOf(args[0], key)
		text, isText := value.(types.String)
		if value != nil && !isText {
			return types.NewErr("%s: %s is of type %s, and must be a string", newConditionName, key, value.Type().TypeName())
		}
		if why := whyNotInCondition(key, text); why != "" {
			return types.NewErr("%s", why)
		}
	}
	return conditionFrom(args[0])
}

// findCondition gives an empty one if the object has none of the type.
func findCondition(args ...ref.Val) ref.Val {
	if conditions, isList := fieldOf(fieldOf(args[0], "status"), "conditions").(traits.Lister); isList {
		for each := conditions.Iterator(); each.HasNext() == types.True; {
			condition := each.Next()
			if text, _ := fieldOf(condition, "type").(types.String); text == args[1] {
				return conditionFrom(condition)
			}
		}
	}
	return conditionFrom(nil)
}

func conditionFrom(fields ref.Val) ref.Val {
	condition := map[string]string{}
	for _, key := range conditionKeys {
		text, _ := fieldOf(fields, key).(types.String)
		condition[key] = string(text)
	}
	return types.NewStringStringMap(types.DefaultTypeAdapter, condition)
}

// fieldOf is nil unless the value is a map with that key.
func fieldOf(value ref.Val, key string) ref.Val {
	fields, isMap := value.(traits.Mapper)
	if !isMap {
		return nil
	}
	if field, found := fields.Find(types.String(key)); found {
		return field
	}
	return nil
}
