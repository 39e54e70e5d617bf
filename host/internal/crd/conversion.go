package crd

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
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

// Nowhere is a plugin's webhook where there is none to call. A conversion that fails loses nothing, unlike none at all.
func Nowhere(plugin string) *apiextensionsv1.WebhookClientConfig {
	return &apiextensionsv1.WebhookClientConfig{URL: new("https://stagehost.invalid/convert/" + plugin)}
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
	if slices.ContainsFunc(serving, func(s Shipped) bool { return s.Converts }) {
		return spec
	}
	none := &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
	if len(spec.Versions) == 1 {
		spec.Conversion = none
	}
	for _, s := range serving {
		if len(s.Versions) == len(spec.Versions) {
			spec.Conversion = cmp.Or(s.Conversion, none)
		}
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
