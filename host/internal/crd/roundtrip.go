package crd

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/runtime"
)

// Converter gives an object in another version.
type Converter func(object map[string]any, version string) (map[string]any, error)

// RoundTrip finds what objects would lose by being converted to other versions and back.
type RoundTrip struct {
	home    string
	schemas map[string]*validator
	// others are the served versions besides home, and written those that the host itself would write in.
	others, written []string
	check           Check
}

// NewRoundTrip takes objects in stored's storage version through the other versions of next. inUse is as for [NewCheck].
func NewRoundTrip(stored, next Spec, inUse []string) (*RoundTrip, error) {
	r := &RoundTrip{
		home: StorageVersion(stored), written: union([]string{StorageVersion(next)}, inUse),
		schemas: map[string]*validator{}, check: Check{losses: map[string]*Loss{}},
	}
	versions := []version{*find(Widen(stored, next).Versions, r.home)}
	for _, v := range next.Versions {
		if v.Name != r.home && (v.Served || v.Storage) {
			versions, r.others = append(versions, v), append(r.others, v.Name)
		}
	}
	for _, v := range versions {
		var err error
		r.schemas[v.Name], err = newValidator(schemaOf(&v))
		if err != nil {
			return nil, fmt.Errorf("the schema of version %s: %w", v.Name, err)
		}
	}
	return r, nil
}

// Add looks at one object. serving may be nil. What that loses too is no news, in a version that only clients write in.
func (r *RoundTrip) Add(object map[string]any, next, serving Converter) error {
	found := map[string]Loss{}
	for _, name := range r.others {
		lost, err := r.lostThrough(name, object, next)
		if err != nil {
			return err
		}
		if len(lost) > 0 && serving != nil && !slices.Contains(r.written, name) {
			already, _ := r.lostThrough(name, object, serving) // it may not know the version
			lost = slices.DeleteFunc(lost, func(field string) bool { return slices.Contains(already, field) })
		}
		for _, field := range lost {
			found[field] = Loss{Field: field}
		}
	}
	r.check.count(object, found)
	return nil
}

func (r *RoundTrip) lostThrough(name string, object map[string]any, convert Converter) (fields []string, err error) {
	back := runtime.DeepCopyJSON(object)
	for _, to := range []string{name, r.home} {
		back, err = convert(back, to)
		if err != nil {
			return nil, err
		}
		pruning.Prune(back, r.schemas[to].structural, true)
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(back, r.schemas[r.home].structural)
	defaulting.Default(back, r.schemas[r.home].structural)
	return Lost(object, back), nil
}

// Losses returns what has been found.
func (r *RoundTrip) Losses() []Loss { return r.check.Losses() }

// Lost returns the fields of an object that are gone or changed after a round trip.
func Lost(before, after map[string]any) []string {
	fields := map[string]bool{}
	eachChanged(before, after, nil, func(path []string) { fields[fieldOf(path)] = true })
	return slices.Sorted(maps.Keys(fields))
}

// eachChanged lets an empty value go missing, as omitempty has it do.
func eachChanged(before, after any, path []string, found func([]string)) {
	switch before := before.(type) {
	case map[string]any:
		fields, _ := after.(map[string]any)
		for name, value := range before {
			eachChanged(value, fields[name], append(path, name), found)
		}
	case []any:
		items, _ := after.([]any)
		if len(items) != len(before) {
			found(path)
			return
		}
		for i, item := range before {
			eachChanged(item, items[i], append(path, anyItem), found)
		}
	case nil:
	default:
		if before != after && (after != nil || !reflect.ValueOf(before).IsZero()) && !isSameTime(before, after) {
			found(path)
		}
	}
}

// isSameTime is for Go's types, which write a time or a duration in their own way.
func isSameTime(a, b any) bool {
	x, _ := a.(string)
	y, _ := b.(string)
	if first, err := time.ParseDuration(x); err == nil {
		second, err := time.ParseDuration(y)
		return err == nil && first == second
	}
	first, errFirst := time.Parse(time.RFC3339, x)
	second, errSecond := time.Parse(time.RFC3339, y)
	return errFirst == nil && errSecond == nil && first.Equal(second)
}
