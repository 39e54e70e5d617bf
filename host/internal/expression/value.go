package expression

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
)

// convert gives decoded JSON the types that its schema says, and reports whether that changes anything.
func (s *schema) convert(value any) (_ any, changed bool) {
	if s == nil {
		return value, false
	}
	switch value := value.(type) {
	case int64:
		if s.Type == "number" {
			return float64(value), true
		}
	case string:
		if parsed, err := parseFormat(s.Format, value); parsed != nil && err == nil {
			return parsed, true
		}
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			converted, differs := s.Items.convert(item)
			items[i], changed = converted, changed || differs
		}
		return items, changed
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, item := range value {
			converted, differs := cmp.Or(s.Properties[key], s.Values).convert(item)
			fields[key], changed = converted, changed || differs
		}
		if changed {
			return convertedMap{types.NewStringInterfaceMap(types.DefaultTypeAdapter, fields), value}, true
		}
	}
	return value, false
}

// parseFormat returns nil for a text that stands for itself.
func parseFormat(format, text string) (any, error) {
	switch format {
	case formatDateTime:
		return time.Parse(time.RFC3339, text)
	case formatDate:
		return time.Parse(time.DateOnly, text)
	case formatDuration:
		return strfmt.ParseDuration(text)
	case formatByte:
		return base64.StdEncoding.DecodeString(text)
	}
	return nil, nil
}

// convertedMap comes out as it came in if it is passed on whole, so that a copy of "1h" is not "1h0m0s".
type convertedMap struct {
	traits.Mapper
	original map[string]any
}

// encoder turns values into JSON.
type encoder struct {
	wholeSeconds bool
	// hasBytes is set once it has met any.
	hasBytes bool
}

func (e *encoder) encode(value ref.Val) (json.RawMessage, error) {
	plain, err := e.plain(value)
	if err != nil {
		return nil, err
	}
	return json.Marshal(plain)
}

func (e *encoder) plain(value ref.Val) (any, error) {
	switch value := value.(type) {
	case types.Null, omitted:
		return nil, nil
	case types.Bool, types.Int, types.Uint, types.Double, types.String:
		return value.Value(), nil
	case types.Bytes:
		e.hasBytes = true
		return value.Value(), nil
	case types.Timestamp:
		if e.wholeSeconds {
			return value.UTC().Truncate(time.Second), nil
		}
		return value.Time, nil
	case types.Duration:
		return value.String(), nil
	case *types.Optional:
		if !value.HasValue() {
			return nil, nil
		}
		return e.plain(value.GetValue())
	case convertedMap:
		return value.original, nil
	case traits.Mapper:
		return e.plainMap(value)
	case traits.Lister:
		return e.plainList(value)
	}
	if text, isText := value.Value().(fmt.Stringer); isText { // a quantity, URL, address or version
		return text.String(), nil
	}
	return nil, fmt.Errorf("a %s has no JSON form", value.Type().TypeName())
}

func (e *encoder) plainMap(value traits.Mapper) (_ any, err error) {
	fields := map[string]any{}
	for keys := value.Iterator(); err == nil && keys.HasNext() == types.True; {
		key := keys.Next()
		name, isText := key.(types.String)
		if !isText {
			return nil, fmt.Errorf("a map with a key of type %s has no JSON form", key.Type().TypeName())
		}
		if field := value.Get(key); !isOmitted(field) {
			fields[string(name)], err = e.plain(field)
		}
	}
	return fields, err
}

func (e *encoder) plainList(value traits.Lister) (_ any, err error) {
	items := []any{}
	for each := value.Iterator(); err == nil && each.HasNext() == types.True; {
		if item := each.Next(); !isOmitted(item) {
			items = append(items, nil)
			items[len(items)-1], err = e.plain(item)
		}
	}
	return items, err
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
