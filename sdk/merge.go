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
func (s *shape) merged(stored, before, after gjson.Result) string {
	switch {
	case after.Raw == before.Raw:
		return stored.Raw
	case after.Type == gjson.Null:
		return ""
	case after.IsObject():
		return s.mergedObject(stored, before, after)
	case after.IsArray() && stored.IsArray() && before.IsArray():
		return s.of("").mergedList(stored.Array(), before.Array(), after)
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

func (s *shape) mergedObject(stored, before, after gjson.Result) string {
	beforeFields, afterFields := before.Map(), after.Map()
	var object fields
	eachField(stored, func(key, value gjson.Result) {
		field, isKept := afterFields[key.Str]
		if !isKept && beforeFields[key.Str].Exists() && s != nil && s.inline[key.Str] {
			field = gjson.Parse("{}") // omitzero has left it out, and the phase cannot have meant what it does not see
		}
		object.add(key, s.of(key.Str).merged(value, beforeFields[key.Str], field))
		delete(afterFields, key.Str)
	})
	eachField(after, func(key, value gjson.Result) {
		if _, isNew := afterFields[key.Str]; isNew {
			object.add(key, s.of(key.Str).merged(gjson.Result{}, beforeFields[key.Str], value))
		}
	})
	return object.String()
}

// mergedList has each item keep what is stored with it, wherever it has moved. s is that of an item.
func (s *shape) mergedList(stored, before []gjson.Result, after gjson.Result) string {
	items := after.Array()
	if len(stored) != len(before) {
		return after.Raw
	}
	// An item with another name is another item, unless that is all that has changed.
	inPlace := func(i, j int) bool {
		name := nameOf(before[j])
		return i == j && (name == "" || strings.Replace(before[j].Raw, `"name":`+name, `"name":`+nameOf(items[i]), 1) == items[i].Raw)
	}
	texts := make([]string, len(items))
	for i, j := range pairUp(before, items, inPlace) {
		texts[i] = items[i].Raw
		if j >= 0 {
			texts[i] = cmp.Or(s.merged(stored[j], before[j], items[i]), "null")
		}
	}
	return "[" + strings.Join(texts, ",") + "]"
}

func nameOf(item gjson.Result) string { return item.Get("name").Raw }

// pairUp returns, for each item of after, the index of the same item in before, or -1. An item is known by being unchanged,
// then by its name, and then by inPlace.
func pairUp(before, after []gjson.Result, inPlace func(afterIndex, beforeIndex int) bool) []int {
	pairs := slices.Repeat([]int{-1}, len(after))
	taken := make([]bool, len(before))
	for _, isSame := range []func(i, j int) bool{
		func(i, j int) bool { return i == j && len(after) == len(before) && after[i].Raw == before[j].Raw },
		func(i, j int) bool { return after[i].Raw == before[j].Raw },
		func(i, j int) bool { return nameOf(after[i]) != "" && nameOf(after[i]) == nameOf(before[j]) },
		inPlace,
	} {
		for i := range after {
			for j := 0; j < len(before) && pairs[i] < 0; j++ {
				if !taken[j] && isSame(i, j) {
					pairs[i], taken[j] = j, true
				}
			}
		}
	}
	return pairs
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
