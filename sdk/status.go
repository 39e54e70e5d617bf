package sdk

import (
	"reflect"
	"strings"

	"github.com/tidwall/gjson"
)

// statusAccessor returns a function that picks the status out of a P, so that the rest need not be encoded.
func statusAccessor[P any]() func(P) any {
	t := reflect.TypeFor[P]()
	if t.Kind() == reflect.Map && t.Key().Kind() == reflect.String {
		key := reflect.ValueOf("status").Convert(t.Key())
		return func(object P) any { return valueOf(reflect.ValueOf(object).MapIndex(key)) }
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		panic("a phase's object must be a struct, a pointer to one, or a map, not " + t.String())
	}
	for _, field := range reflect.VisibleFields(t) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.IsExported() && (name == "status" || name == "" && field.Name == "Status") {
			return func(object P) any {
				value := reflect.Indirect(reflect.ValueOf(object))
				if value.IsValid() {
					value, _ = value.FieldByIndexErr(field.Index) // invalid behind a nil embedded pointer
				}
				return valueOf(value)
			}
		}
	}
	return func(P) any { return nil }
}

func valueOf(v reflect.Value) any {
	switch {
	case !v.IsValid():
		return nil
	case v.CanAddr():
		return v.Addr().Interface() // for MarshalJSON methods on pointers
	}
	return v.Interface()
}

// mergePatch returns the merge patch for what a phase changed from before to after, or nil. Both are the status
// as the plugin's type sees it, so fields that the type lacks are left alone. A value that did not change is
// included only if it is not stored yet, such as a count of 0.
func mergePatch(stored, before, after gjson.Result) []byte {
	if after.Raw == before.Raw && (after.Raw == stored.Raw || !after.IsObject()) {
		return nil
	}
	return objectPatch(stored, before, after, false)
}

func objectPatch(stored, before, after gjson.Result, keepEmpty bool) []byte {
	storedFields, beforeFields := stored.Map(), before.Map()
	patch := []byte{'{'}
	add := func(key gjson.Result, value string) {
		if len(patch) > 1 {
			patch = append(patch, ',')
		}
		patch = append(append(append(patch, key.Raw...), ':'), value...)
	}
	eachField(after, func(key, value gjson.Result) {
		old, isStored := beforeFields[key.Str], storedFields[key.Str].Exists()
		switch {
		case value.Type == gjson.Null:
			return // removed below
		case value.IsObject():
			if nested := objectPatch(storedFields[key.Str], old, value, !old.IsObject()); nested != nil {
				add(key, string(nested))
			}
		case value.Raw != old.Raw || !isStored:
			add(key, value.Raw)
		}
		delete(beforeFields, key.Str)
	})
	eachField(before, func(key, value gjson.Result) {
		if _, gone := beforeFields[key.Str]; gone && value.Type != gjson.Null && storedFields[key.Str].Exists() {
			add(key, "null")
		}
	})
	if len(patch) == 1 && !keepEmpty {
		return nil
	}
	return append(patch, '}')
}

func eachField(object gjson.Result, visit func(key, value gjson.Result)) {
	if object.IsObject() {
		object.ForEach(func(key, value gjson.Result) bool {
			visit(key, value)
			return true
		})
	}
}
