package sdk

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// merged returns the JSON of a stored value with the change from before to after, or "" for none. Those two are the
// value as the plugin's type sees it, so what the type lacks stays as it is stored.
func merged(stored, before, after gjson.Result) string {
	switch {
	case after.Raw == before.Raw:
		return stored.Raw
	case after.Type == gjson.Null:
		return ""
	case after.IsObject():
		return mergedObject(stored, before, after)
	case after.IsArray() && stored.IsArray() && before.IsArray():
		return mergedList(stored.Array(), before.Array(), after)
	}
	return after.Raw
}

// fields builds a JSON object.
type fields []string

// add leaves out a field with no value.
func (f *fields) add(key gjson.Result, value string) {
	if value != "" {
		*f = append(*f, key.Raw+":"+value)
	}
}

func (f fields) String() string { return "{" + strings.Join(f, ",") + "}" }

func mergedObject(stored, before, after gjson.Result) string {
	beforeFields, afterFields := before.Map(), after.Map()
	var object fields
	eachField(stored, func(key, value gjson.Result) {
		object.add(key, merged(value, beforeFields[key.Str], afterFields[key.Str]))
		delete(afterFields, key.Str)
	})
	eachField(after, func(key, value gjson.Result) {
		if _, isNew := afterFields[key.Str]; isNew {
			object.add(key, merged(gjson.Result{}, beforeFields[key.Str], value))
		}
	})
	return object.String()
}

// mergedList has each item keep what is stored with it, wherever it has moved. An item is known by being unchanged, then by its
// name, and then by its place.
func mergedList(stored, before []gjson.Result, after gjson.Result) string {
	items := after.Array()
	if len(stored) != len(before) {
		return after.Raw
	}
	nameOf := func(item gjson.Result) string { return item.Get("name").Raw }
	texts := make([]string, len(items))
	taken := make([]bool, len(before))
	for _, isSame := range []func(i, j int) bool{
		func(i, j int) bool { return i == j && len(items) == len(before) && items[i].Raw == before[j].Raw },
		func(i, j int) bool { return items[i].Raw == before[j].Raw },
		func(i, j int) bool { return nameOf(items[i]) != "" && nameOf(items[i]) == nameOf(before[j]) },
		func(i, j int) bool { return i == j && (len(items) == len(before) || nameOf(items[i]) == "") },
	} {
		for i := range items {
			for j := 0; j < len(before) && texts[i] == ""; j++ {
				if !taken[j] && isSame(i, j) {
					texts[i], taken[j] = cmp.Or(merged(stored[j], before[j], items[i]), "null"), true
				}
			}
		}
	}
	for i, item := range items {
		texts[i] = cmp.Or(texts[i], item.Raw)
	}
	return "[" + strings.Join(texts, ",") + "]"
}

var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// jsonPatch returns the RFC 6902 list that leads from one object to another. It replaces a list whole.
func jsonPatch(from, to gjson.Result) []byte {
	return []byte("[" + strings.Join(operations("", from, to), ",") + "]")
}

func operations(path string, from, to gjson.Result) (all []string) {
	operation := func(op string) string {
		return `{"op":"` + op + `","path":` + string(gjson.AppendJSONString(nil, path))
	}
	switch {
	case from.Raw == to.Raw:
		return nil
	case !to.Exists():
		return []string{operation("remove") + "}"}
	case !from.IsObject() || !to.IsObject():
		return []string{operation("add") + `,"value":` + to.Raw + "}"}
	}
	fromFields, toFields := from.Map(), to.Map()
	keys := slices.AppendSeq(slices.Collect(maps.Keys(fromFields)), maps.Keys(toFields))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		all = append(all, operations(path+"/"+pointerEscaper.Replace(key), fromFields[key], toFields[key])...)
	}
	return all
}
