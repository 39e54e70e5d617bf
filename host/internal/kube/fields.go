package kube

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/selection"
)

// FieldSelector picks objects by any field, where the API server knows only a few. The empty one picks all.
type FieldSelector fields.Requirements

// ParseFieldSelector reads one as kubectl writes it.
func ParseFieldSelector(text string) (FieldSelector, error) {
	parsed, err := fields.ParseSelector(text)
	if err != nil {
		return nil, err
	}
	selector := FieldSelector(parsed.Requirements())
	for _, term := range selector {
		if slices.Contains(strings.Split(term.Field, "."), "") || strings.ContainsAny(term.Field, "[]* ") {
			return nil, fmt.Errorf("%.80q is not a path such as spec.volumes.name, which has the name of each volume", term.Field)
		}
		if strings.HasPrefix(term.Field, "metadata.labels.") { // a key may have dots, and would then silently match nothing
			return nil, fmt.Errorf("%.80q is a label; use a label selector for it", term.Field)
		}
	}
	return selector, nil
}

// Matches is true of an object with no body, which cannot be told from one that matches.
func (s FieldSelector) Matches(o *Object) bool {
	return o.Body == nil || !slices.ContainsFunc(s, func(term fields.Requirement) bool {
		return slices.Contains(o.ValuesAt(term.Field), term.Value) == (term.Operator == selection.NotEquals)
	})
}

// Equality returns the first term that asks for one value, which an index can answer.
func (s FieldSelector) Equality() (_ fields.Requirement, found bool) {
	for _, term := range s {
		if term.Operator != selection.NotEquals {
			return term, true
		}
	}
	return fields.Requirement{}, false
}

// ValuesAt returns the values of a dotted path as text, with one for each item of any list on the way. A path that
// leads nowhere has the one value "", as it does for the API server.
func (o *Object) ValuesAt(path string) []string {
	values := appendValues(nil, view(o.Body), strings.Split(path, "."))
	if len(values) == 0 {
		return []string{""}
	}
	return values
}

func appendValues(values []string, value gjson.Result, path []string) []string {
	switch {
	case value.IsArray():
		for _, item := range value.Array() {
			values = appendValues(values, item, path)
		}
	case value.Type == gjson.Null:
	case len(path) == 0:
		values = append(values, strings.Clone(value.String())) // an index must not hold on to the whole text
	case value.IsObject():
		value.ForEach(func(key, field gjson.Result) bool {
			if key.Str == path[0] {
				values = appendValues(values, field, path[1:])
			}
			return key.Str != path[0]
		})
	}
	return values
}
