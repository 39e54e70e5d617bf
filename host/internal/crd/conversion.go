package crd

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

// VersionNames returns those of a CRD.
func VersionNames(spec Spec) (names []string) {
	for _, v := range spec.Versions {
		names = append(names, v.Name)
	}
	return names
}

// WebhookOf returns where a CRD is converted, or nil.
func WebhookOf(spec Spec) *apiextensionsv1.WebhookClientConfig {
	if !hasWebhook(spec) || spec.Conversion.Webhook == nil {
		return nil
	}
	return spec.Conversion.Webhook.ClientConfig
}

// IsConvertedBy reports whether a CRD's webhook is a plugin's.
func IsConvertedBy(spec Spec, plugin string) bool {
	at := WebhookOf(spec)
	if at == nil {
		return false
	}
	place := ptr.Deref(at.URL, "")
	if at.Service != nil {
		place = ptr.Deref(at.Service.Path, "")
	}
	return strings.HasSuffix(place, "/convert/"+plugin)
}

// ConvertAt returns the conversion of a CRD that the host converts.
func ConvertAt(at *apiextensionsv1.WebhookClientConfig) *apiextensionsv1.CustomResourceConversion {
	return &apiextensionsv1.CustomResourceConversion{
		Strategy: apiextensionsv1.WebhookConverter,
		Webhook:  &apiextensionsv1.WebhookConversion{ClientConfig: at, ConversionReviewVersions: []string{"v1"}},
	}
}

// CheckStored says why a plugin that ships next could not read the objects of a CRD that the host converts.
func CheckStored(stored *apiextensionsv1.CustomResourceDefinition, next Spec, converts bool) error {
	for _, name := range stored.Status.StoredVersions {
		switch {
		case find(next.Versions, name) == nil:
			return fmt.Errorf("objects of CRD %s are stored as %s, which it lacks; first roll out a version that converts them, "+
				"with %s as the storage version", stored.Name, name, StorageVersion(next))
		case !converts && name != StorageVersion(next):
			return fmt.Errorf("objects of CRD %s are stored as %s, and it has no convert stage to make %s of them", stored.Name, name, StorageVersion(next))
		}
	}
	return nil
}

// Retreat returns a converted CRD without the versions that nobody converts any more, since a client that picked one of
// those would fail. serving is the CRD in each version of the plugin that may serve. No version is dropped in which
// objects are stored, and those are never left to be read as another.
func Retreat(stored *apiextensionsv1.CustomResourceDefinition, serving []Shipped) Spec {
	spec := *stored.Spec.DeepCopy()
	spec.Versions = slices.DeleteFunc(spec.Versions, func(v version) bool {
		isShipped := slices.ContainsFunc(serving, func(s Shipped) bool { return slices.Contains(s.Versions, v.Name) })
		return !isShipped && !v.Storage && !slices.Contains(stored.Status.StoredVersions, v.Name)
	})
	isAsShipped := slices.ContainsFunc(serving, func(s Shipped) bool { return len(s.Versions) == len(spec.Versions) })
	if (len(spec.Versions) == 1 || isAsShipped) && !slices.ContainsFunc(serving, func(s Shipped) bool { return s.Converts }) {
		spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
	}
	return spec
}

// Unconverted returns two served versions whose schemas differ, if the CRD has no webhook. Descriptions do not count.
func Unconverted(spec Spec) (a, b string) {
	if hasWebhook(spec) {
		return "", ""
	}
	storage := find(spec.Versions, StorageVersion(spec))
	for _, v := range spec.Versions {
		if storage != nil && v.Served && !equality.Semantic.DeepEqual(shapeOf(schemaOf(storage)), shapeOf(schemaOf(&v))) {
			return storage.Name, v.Name
		}
	}
	return "", ""
}

// shapeOf is the fields of a schema and their types.
func shapeOf(s *schema) map[string]any {
	if s == nil {
		return nil
	}
	shape := map[string]any{"type": s.Type, "open": ptr.Deref(s.XPreserveUnknownFields, false), "items": shapeOf(itemsOf(*s)), "values": shapeOf(valuesOf(*s))}
	for name, property := range s.Properties {
		shape["."+name] = shapeOf(&property)
	}
	return shape
}

// Converter gives an object in another version.
type Converter func(object map[string]any, version string) (map[string]any, error)

// RoundTrip finds what objects would lose by being converted to other versions and back.
type RoundTrip struct {
	home    string
	schemas map[string]*validator
	through []string
	check   Check
}

// NewRoundTrip takes objects in stored's storage version through the versions that the host would write them in. inUse is
// as for [NewCheck]. It returns nil if there are none.
func NewRoundTrip(stored, next Spec, inUse []string) (*RoundTrip, error) {
	r := &RoundTrip{home: StorageVersion(stored), schemas: map[string]*validator{}, check: Check{losses: map[string]*Loss{}}}
	r.through = slices.DeleteFunc(union([]string{StorageVersion(next)}, inUse), func(name string) bool { return name == r.home })
	if len(r.through) == 0 {
		return nil, nil
	}
	wide := Widen(stored, next)
	for _, name := range append([]string{r.home}, r.through...) {
		from := next
		if name == r.home {
			from = wide
		}
		var err error
		r.schemas[name], err = newValidator(schemaOf(find(from.Versions, name)))
		if err != nil {
			return nil, fmt.Errorf("the schema of version %s: %w", name, err)
		}
	}
	return r, nil
}

// Add looks at one object.
func (r *RoundTrip) Add(object map[string]any, convert Converter) error {
	found := map[string]Loss{}
	for _, name := range r.through {
		back := runtime.DeepCopyJSON(object)
		for _, to := range []string{name, r.home} {
			var err error
			back, err = convert(back, to)
			if err != nil {
				return err
			}
			pruning.Prune(back, r.schemas[to].structural, true)
		}
		defaulting.PruneNonNullableNullsWithoutDefaults(back, r.schemas[r.home].structural)
		defaulting.Default(back, r.schemas[r.home].structural)
		eachChanged(object, back, nil, func(path []string) { found[fieldOf(path)] = Loss{Field: fieldOf(path)} })
	}
	r.check.count(object, found)
	return nil
}

// Losses returns what has been found.
func (r *RoundTrip) Losses() []Loss { return r.check.Losses() }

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
