package simpleschema

import (
	"fmt"
	"slices"

	"github.com/tidwall/gjson"
)

// Breaks lists the changes between two OpenAPI schemas that would refuse or lose what the first one took.
func Breaks(path string, old, next gjson.Result) (breaks []string) {
	was, is := old.Map(), next.Map()
	note := func(format string, args ...any) { breaks = append(breaks, path+" "+fmt.Sprintf(format, args...)) }
	if !was["type"].Exists() {
		return nil // the host keeps room for two types, and checks what instances hold before it narrows that
	}
	if was["type"].Str != is["type"].Str {
		note("changes from %s to %s", was["type"].Str, is["type"].Str)
		return breaks
	}
	const open, values = "x-kubernetes-preserve-unknown-fields", "additionalProperties"
	if (was[open].Bool() || was[values].Exists() && !is[values].Exists()) && !is[open].Bool() {
		note("no longer takes any key")
	}
	if is["pattern"].Exists() && is["pattern"].Str != was["pattern"].Str {
		note("has a new pattern")
	}
	for _, bound := range []string{"minimum", "minLength", "minItems", "maximum", "maxLength", "maxItems"} {
		narrows := is[bound].Num > was[bound].Num
		if bound[:3] == "max" {
			narrows = is[bound].Num < was[bound].Num
		}
		isCountOfZero := bound != "minimum" && bound[:3] == "min" && is[bound].Num == 0
		if is[bound].Exists() && !isCountOfZero && (narrows || !was[bound].Exists()) {
			note("has a stricter %s", bound)
		}
	}
	if is["enum"].Exists() && (!was["enum"].Exists() || len(missing(was["enum"], is["enum"])) > 0) {
		note("allows fewer values")
	}
	properties := is["properties"].Map()
	for _, name := range missing(is["required"], was["required"]) {
		if !properties[name].Get("default").Exists() {
			breaks = append(breaks, path+"."+name+" becomes required, with no default")
		}
	}
	was["properties"].ForEach(func(name, property gjson.Result) bool {
		if kept, isKept := properties[name.Str]; isKept {
			breaks = append(breaks, Breaks(path+"."+name.Str, property, kept)...)
		} else if !is[open].Bool() {
			breaks = append(breaks, path+"."+name.Str+" is removed")
		}
		return true
	})
	for _, inner := range []string{"items", values} {
		if was[inner].Exists() && is[inner].Exists() {
			breaks = append(breaks, Breaks(path+"[]", was[inner], is[inner])...)
		}
	}
	return breaks
}

// missing returns the items of one list that another lacks.
func missing(list, other gjson.Result) (items []string) {
	others := other.Array()
	for _, item := range list.Array() {
		if !slices.ContainsFunc(others, func(o gjson.Result) bool { return o.String() == item.String() }) {
			items = append(items, item.String())
		}
	}
	return items
}
