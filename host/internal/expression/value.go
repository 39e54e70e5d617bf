package expression

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// convert gives decoded JSON, in place, the types that its schema says.
func (s *schema) convert(value any) any {
	if s == nil {
		return value
	}
	switch value := value.(type) {
	case int64:
		if s.Type == "number" {
			return float64(value)
		}
	case string:
		if s.Format == dateTime {
			if parsed, err := time.Parse(time.RFC3339, value); err == nil {
				return parsed
			}
		}
	case []any:
		for i, item := range value {
			value[i] = s.Items.convert(item)
		}
	case map[string]any:
		for key, item := range value {
			value[key] = s.Values.convert(s.Properties[key].convert(item))
		}
	}
	return value
}

func encode(value ref.Val) (json.RawMessage, error) {
	plain, err := plainOf(value)
	if err != nil {
		return nil, err
	}
	return json.Marshal(plain)
}

func plainOf(value ref.Val) (_ any, err error) {
	switch value := value.(type) {
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.Uint, types.Double, types.String, types.Bytes, types.Timestamp:
		return value.Value(), nil
	case types.Duration:
		return value.String(), nil
	case *types.Optional:
		if !value.HasValue() {
			return nil, nil
		}
		return plainOf(value.GetValue())
	case traits.Mapper:
		fields := map[string]any{}
		for keys := value.Iterator(); err == nil && keys.HasNext() == types.True; {
			key := keys.Next()
			name, isText := key.(types.String)
			if !isText {
				return nil, fmt.Errorf("a map with a key of type %s has no JSON form", key.Type().TypeName())
			}
			fields[string(name)], err = plainOf(value.Get(key))
		}
		return fields, err
	case traits.Lister:
		items := []any{}
		for each := value.Iterator(); err == nil && each.HasNext() == types.True; {
			items = append(items, nil)
			items[len(items)-1], err = plainOf(each.Next())
		}
		return items, err
	}
	if text, isText := value.Value().(fmt.Stringer); isText { // a quantity, URL, address or version
		return text.String(), nil
	}
	return nil, fmt.Errorf("a %s has no JSON form", value.Type().TypeName())
}

// sortedMap is walked in the order of its keys. In Go's order, a list made from a map would differ in each pass.
type sortedMap struct{ traits.Mapper }

func (m sortedMap) Iterator() traits.Iterator {
	var keys []ref.Val
	for each := m.Mapper.Iterator(); each.HasNext() == types.True; {
		keys = append(keys, each.Next())
	}
	slices.SortFunc(keys, func(a, b ref.Val) int {
		if comparer, isOrdered := a.(traits.Comparer); isOrdered && a.Type() == b.Type() {
			order, _ := comparer.Compare(b).(types.Int)
			return int(order)
		}
		return strings.Compare(a.Type().TypeName(), b.Type().TypeName())
	})
	return types.NewRefValList(types.DefaultTypeAdapter, keys).Iterator()
}
