// Package drift compares an applied manifest with the stored object, and takes ignored and unknown fields out of one.
// It is pure, and calls no other package of the host.
package drift

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// ownedFields is what a manager owns at one place in an object.
type ownedFields struct {
	// isOwned is set if it owns the place, or anything within it.
	isOwned bool
	// within is nil if the place is owned as a whole.
	within *fieldpath.Set
}

func parseOwned(fieldsV1 string) ownedFields {
	set := &fieldpath.Set{}
	if fieldsV1 == "" || set.FromJSON(strings.NewReader(fieldsV1)) != nil {
		return ownedFields{} // what cannot be read is not owned
	}
	return ownedFields{isOwned: true, within: set}
}

func (o ownedFields) child(element fieldpath.PathElement) ownedFields {
	if o.within == nil {
		return ownedFields{}
	}
	within, hasChildren := o.within.Children.Get(element)
	return ownedFields{isOwned: hasChildren || o.within.Members.Has(element), within: within}
}

func (o ownedFields) field(name string) ownedFields {
	return o.child(fieldpath.PathElement{FieldName: &name})
}

// Field returns a field of content that someone has changed since it was applied, or "". applied are the fields
// that the apply still owns, in FieldsV1 form, and body is the stored object.
//
// It asks who owns each field, not what it holds: whoever changes or removes a field takes it from the host, while
// defaults, webhooks and the server's own spelling of a value do not.
func Field(content map[string]any, applied string, body []byte) string {
	owned := parseOwned(applied)
	stored := func() gjson.Result { return gjson.ParseBytes(body) }
	for name, want := range content {
		switch name {
		case "apiVersion", "kind":
		case "metadata":
			for field, value := range want.(map[string]any) {
				owned, stored := owned.field(name).field(field), at(at(stored, name), field)
				if field != "name" && field != "namespace" && !owns(value, owned, stored) {
					return "metadata." + field + lostWithin(value, owned, stored)
				}
			}
		default:
			if !owns(want, owned.field(name), at(stored, name)) {
				return name + lostWithin(want, owned.field(name), at(stored, name))
			}
		}
	}
	if !owned.isOwned {
		return "metadata.managedFields"
	}
	return ""
}

// lostWithin returns the path, from a value that the host no longer owns whole, to a field of it that was taken.
func lostWithin(want any, owned ownedFields, stored func() gjson.Result) string {
	fields, _ := want.(map[string]any)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if !owns(fields[name], owned.field(name), at(stored, name)) {
			return "." + name + lostWithin(fields[name], owned.field(name), at(stored, name))
		}
	}
	return ""
}

// at defers looking into the stored object, which is rarely needed.
func at(parent func() gjson.Result, field string) func() gjson.Result {
	return func() gjson.Result { return parent().Get(gjson.Escape(field)) }
}

func owns(want any, owned ownedFields, stored func() gjson.Result) bool {
	if !owned.isOwned {
		list, isList := want.([]any)
		return want == nil || isList && len(list) == 0 && len(stored().Array()) == 0
	}
	switch want := want.(type) {
	case map[string]any:
		if owned.within == nil {
			// Either the map is owned as a whole, or each of its fields was taken.
			return Resembles(want, stored())
		}
		for name, value := range want {
			if !owns(value, owned.field(name), at(stored, name)) && !ownsNothing(value, owned.field(name)) {
				return false
			}
		}
	case []any:
		for _, item := range want {
			if owned.within != nil && !ownsItem(item, owned, stored) {
				return false
			}
		}
	}
	return true
}

// ownsNothing reports whether a map has no field that could be owned, such as {"args": []}.
func ownsNothing(want any, owned ownedFields) bool {
	fields, isMap := want.(map[string]any)
	if !isMap || owned.isOwned || len(fields) == 0 {
		return false
	}
	for _, value := range fields {
		if list, isList := value.([]any); (!isList || len(list) > 0) && !ownsNothing(value, ownedFields{}) {
			return false
		}
	}
	return true
}

// ownsItem finds a list item among the owned ones, which are named by their keys or by their value.
func ownsItem(item any, owned ownedFields, stored func() gjson.Result) bool {
	for element := range owned.within.Members.All() {
		if isOwnedItem(item, element, owned.child(element), stored) {
			return true
		}
	}
	for element := range owned.within.Children.All() {
		if isOwnedItem(item, element, owned.child(element), stored) {
			return true
		}
	}
	return false
}

func isOwnedItem(item any, element fieldpath.PathElement, owned ownedFields, list func() gjson.Result) bool {
	if element.Value != nil {
		text, _ := json.Marshal((*element.Value).Unstructured()) // it was read from JSON
		return Resembles(item, gjson.ParseBytes(text))
	}
	fields, isMap := item.(map[string]any)
	if element.Key == nil || !isMap {
		return false
	}
	key := map[string]any{}
	for _, field := range *element.Key {
		key[field.Name] = field.Value.Unstructured()
	}
	storedItem := func() gjson.Result {
		for _, candidate := range list().Array() {
			if Resembles(key, candidate) {
				return candidate
			}
		}
		return gjson.Result{}
	}
	return hasKey(fields, key) && owns(item, owned, storedItem)
}

// hasKey allows for key fields that the server defaulted, such as a port's protocol.
func hasKey(item, key map[string]any) bool {
	for name, value := range key {
		if given, isSet := item[name]; isSet && textOf(given) != textOf(value) {
			return false
		}
	}
	return true
}

// Resembles reports whether stored holds want, allowing for what the server adds, drops and respells.
func Resembles(want any, stored gjson.Result) bool {
	switch want := want.(type) {
	case nil:
		return true
	case map[string]any:
		for name, value := range want {
			if !Resembles(value, stored.Get(gjson.Escape(name))) {
				return false
			}
		}
		return true
	case []any:
		items := stored.Array()
		for i, value := range want {
			if i >= len(items) || !Resembles(value, items[i]) {
				return false
			}
		}
		return len(items) == len(want)
	}
	text := textOf(want)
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

// textOf spells a whole number alike, whether it was read as an integer or as a float.
func textOf(value any) string {
	if number, isFloat := value.(float64); isFloat {
		return strconv.FormatFloat(number, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

// IsEmpty reports whether a JSON value is null, or an empty object or list.
func IsEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) == 0
	case []any:
		return len(value) == 0
	}
	return value == nil
}
