package expression

import (
	"strings"

	"github.com/google/cel-go/common/types"
)

const objectPrefix = "object:"

// objectTypes names each object by its path, as the checker comes to it.
type objectTypes struct {
	types.Provider
	schemas map[string]*schema
	formats bool
}

var scalars = map[string]*types.Type{"string": types.StringType, "integer": types.IntType, "number": types.DoubleType, "boolean": types.BoolType}

func (o *objectTypes) typeOf(path string, s *schema) *types.Type {
	switch {
	case s.Format == formatByte:
		return types.BytesType
	case s.Format != "": // some write a time as such, and some as a string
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
	case types.BytesKind:
		if o.formats {
			return &schema{Type: "string", Format: formatByte}
		}
		return &schema{Type: "string"}
	case types.StringKind, types.TimestampKind, types.DurationKind:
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
