package expression

import (
	"cmp"
	"encoding/json"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// schemaOfValue returns what a value needs to get its types back from JSON, or nil. The checker cannot tell that, since
// to it a map with values of two types may hold anything.
func schemaOfValue(value ref.Val) json.RawMessage {
	needed := shapeOf(value).conversions()
	if needed == nil {
		return nil
	}
	encoded, _ := json.Marshal(needed) // plain structs
	return encoded
}

// shapeOf is nil for a value that says nothing of its type.
func shapeOf(value ref.Val) *schema {
	switch value := value.(type) {
	case types.Null, omitted:
		return nil
	case types.Double:
		return &schema{Type: "number"}
	case types.Bytes:
		return &schema{Type: "string", Format: formatByte}
	case types.Timestamp:
		return &schema{Type: "string", Format: formatDateTime}
	case types.Duration:
		return &schema{Type: "string", Format: formatDuration}
	case *types.Optional:
		if !value.HasValue() {
			return nil
		}
		return shapeOf(value.GetValue())
	case traits.Mapper:
		s := &schema{Type: "object", Properties: map[string]*schema{}}
		for keys := value.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			name, _ := key.(types.String) // the value has been encoded
			s.Properties[string(name)] = shapeOf(value.Get(key))
		}
		return s
	case traits.Lister:
		s := &schema{Type: "array"}
		for each := value.Iterator(); each.HasNext() == types.True; {
			s.Items = commonShape(s.Items, shapeOf(each.Next()))
		}
		return s
	}
	return anything
}

// commonShape may change a.
func commonShape(a, b *schema) *schema {
	switch {
	case a == nil || b == nil:
		return cmp.Or(a, b)
	case a == anything || a.Type != b.Type || a.Format != b.Format:
		return anything
	}
	a.Items = commonShape(a.Items, b.Items)
	for name, property := range b.Properties {
		a.Properties[name] = commonShape(a.Properties[name], property)
	}
	return a
}
