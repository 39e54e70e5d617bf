package kube

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/resource"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// fieldSet is a node of managedFields' FieldsV1 tree.
type fieldSet map[string]fieldSet

func parseFieldSet(fields string) fieldSet {
	var set fieldSet
	_ = json.Unmarshal([]byte(fields), &set) // what cannot be read is not owned
	return set
}

// driftedField returns a field of content that someone has changed since the host applied it, or "".
//
// It asks who owns each field, not what it holds: whoever changes or removes a field takes it from the host, while
// defaults, webhooks and the server's own spelling of a value do not.
func driftedField(content map[string]any, live *Object) string {
	owned := parseFieldSet(live.owned)
	stored := func() gjson.Result { return gjson.ParseBytes(live.Body) }
	for name, want := range content {
		switch name {
		case "apiVersion", "kind":
		case "metadata":
			for field, value := range want.(map[string]any) {
				set, stored := owned["f:metadata"]["f:"+field], at(at(stored, name), field)
				if field != "name" && field != "namespace" && !owns(value, set, stored) {
					return "metadata." + field + lostWithin(value, set, stored)
				}
			}
		default:
			if !owns(want, owned["f:"+name], at(stored, name)) {
				return name + lostWithin(want, owned["f:"+name], at(stored, name))
			}
		}
	}
	if owned == nil {
		return "metadata.managedFields"
	}
	return ""
}

// lostWithin returns the path, from a value that the host no longer owns whole, to a field of it that was taken.
func lostWithin(want any, owned fieldSet, stored func() gjson.Result) string {
	fields, _ := want.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !owns(fields[name], owned["f:"+name], at(stored, name)) {
			return "." + name + lostWithin(fields[name], owned["f:"+name], at(stored, name))
		}
	}
	return ""
}

// at defers looking into the stored object, which is rarely needed.
func at(parent func() gjson.Result, field string) func() gjson.Result {
	return func() gjson.Result { return parent().Get(gjson.Escape(field)) }
}

func owns(want any, owned fieldSet, stored func() gjson.Result) bool {
	if owned == nil {
		list, isList := want.([]any)
		return want == nil || isList && len(list) == 0 && len(stored().Array()) == 0
	}
	switch want := want.(type) {
	case map[string]any:
		if len(owned) == 0 {
			// Either the map is owned as a whole, or each of its fields was taken.
			return resembles(want, stored())
		}
		for name, value := range want {
			if !owns(value, owned["f:"+name], at(stored, name)) && !ownsNothing(value, owned["f:"+name]) {
				return false
			}
		}
	case []any:
		for _, item := range want {
			if len(owned) > 0 && !ownsItem(item, owned, stored) {
				return false
			}
		}
	}
	return true
}

// ownsNothing reports whether a map has no field that could be owned, such as {"args": []}.
func ownsNothing(want any, owned fieldSet) bool {
	fields, isMap := want.(map[string]any)
	if !isMap || owned != nil || len(fields) == 0 {
		return false
	}
	for _, value := range fields {
		if list, isList := value.([]any); (!isList || len(list) > 0) && !ownsNothing(value, nil) {
			return false
		}
	}
	return true
}

// ownsItem finds a list item among the owned ones, which are named by their keys ("k:") or their value ("v:").
func ownsItem(item any, owned fieldSet, stored func() gjson.Result) bool {
	fields, isMap := item.(map[string]any)
	for name, set := range owned {
		if value, isValue := strings.CutPrefix(name, "v:"); isValue && resembles(item, gjson.Parse(value)) {
			return true
		}
		text, isKey := strings.CutPrefix(name, "k:")
		var key map[string]any
		if !isKey || !isMap || utiljson.Unmarshal([]byte(text), &key) != nil || !hasKey(fields, key) {
			continue
		}
		storedItem := func() gjson.Result {
			for _, candidate := range stored().Array() {
				if resembles(key, candidate) {
					return candidate
				}
			}
			return gjson.Result{}
		}
		if owns(item, set, storedItem) {
			return true
		}
	}
	return false
}

// hasKey allows for key fields that the server defaulted, such as a port's protocol.
func hasKey(item, key map[string]any) bool {
	for name, value := range key {
		if given, isSet := item[name]; isSet && fmt.Sprint(given) != fmt.Sprint(value) {
			return false
		}
	}
	return true
}

// resembles reports whether stored holds want, allowing for what the server adds, drops and respells.
func resembles(want any, stored gjson.Result) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		for name, value := range want {
			if !resembles(value, stored.Get(gjson.Escape(name))) {
				return false
			}
		}
		return true
	case []any:
		items := stored.Array()
		for i, value := range want {
			if i >= len(items) || !resembles(value, items[i]) {
				return false
			}
		}
		return len(items) == len(want)
	}
	text := fmt.Sprint(want)
	if !stored.Exists() {
		return text == "" || text == "0" || text == "false"
	}
	if text == stored.String() {
		return true
	}
	// A quantity that was given as a number comes back as a string.
	if _, isText := want.(string); isText {
		return false
	}
	a, errA := resource.ParseQuantity(text)
	b, errB := resource.ParseQuantity(stored.String())
	return errA == nil && errB == nil && a.Cmp(b) == 0
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil
}
