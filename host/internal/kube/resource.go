package kube

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Resource is a kind as the cluster serves it.
type Resource struct {
	Group, Version, Kind string
	Plural               string
	Namespaced           bool
	HasStatus            bool
	// Unwatchable resources, such as metrics, are read live.
	Unwatchable bool
	// Unlistable resources, such as reviews, cannot be children, since the host could not find them again.
	Unlistable bool
	// CRD tells a definition from a later one of the same name. It is empty for other resources.
	CRD types.UID
}

// Resources that the host itself needs.
var (
	CRDs        = Resource{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition", Plural: "customresourcedefinitions", HasStatus: true}
	Secrets     = Resource{Version: "v1", Kind: "Secret", Plural: "secrets", Namespaced: true}
	APIServices = Resource{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService", Plural: "apiservices", HasStatus: true}
)

// APIVersion is the group and version as an object states them.
func (r Resource) APIVersion() string {
	return schema.GroupVersion{Group: r.Group, Version: r.Version}.String()
}

// GroupResource is what RBAC and grants call the resource.
func (r Resource) GroupResource() schema.GroupResource {
	return schema.GroupResource{Group: r.Group, Resource: r.Plural}
}

// GroupKind is the kind without its version.
func (r Resource) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// IsNamespace reports whether the resource is that of Namespaces.
func (r Resource) IsNamespace() bool { return r.Group == "" && r.Plural == "namespaces" }

// IsSecret reports whether the resource is that of Secrets.
func (r Resource) IsSecret() bool { return r.GroupResource() == Secrets.GroupResource() }

// Scope is how far a watch reaches. Empty fields do not narrow it.
type Scope struct {
	Namespace, Name string
	// Labels is a valid label selector.
	Labels string
	// OnDemand has the watch keep the bodies of children and of what is read, and of the rest only some metadata.
	OnDemand bool
	// Verbatim has it keep every object as the API server sent it, and learn of none in any other way, as an informer does.
	// Fields, a field selector, and MetadataOnly are only for such a watch.
	Verbatim     bool
	Fields       string
	MetadataOnly bool
}

// Ref names an object, and the watch to read it through.
type Ref struct {
	Resource Resource
	Key      types.NamespacedName
	Scope    Scope
}

func (r Ref) String() string { return Describe(r.Resource.Kind, r.Key) }

// CRD is what the host keeps of every CustomResourceDefinition in the cluster.
type CRD struct {
	Group, Kind, Plural string
	Namespaced          bool
	Established         bool
	// NameClash is the API server's message if it refused the names.
	NameClash string
	// Storage is the version in which objects are written, and StoredVersions those in which some may be.
	Storage        string
	StoredVersions []string
	HasWebhook     bool

	versions []crdVersion // those served, the storage version first
}

type crdVersion struct {
	name      string
	hasStatus bool
}

func summarizeCRD(raw gjson.Result) *CRD {
	text := func(value gjson.Result) string { return strings.Clone(value.Str) } // lets go of the whole definition
	spec, conditions := raw.Get("spec"), raw.Get("status.conditions")
	crd := &CRD{
		Group: text(spec.Get("group")), Kind: text(spec.Get("names.kind")), Plural: text(spec.Get("names.plural")),
		Namespaced:  spec.Get("scope").Str == "Namespaced",
		Established: conditions.Get(`#(type=="Established").status`).Str == "True",
	}
	if names := conditions.Get(`#(type=="NamesAccepted")`); names.Get("status").Str == "False" {
		crd.NameClash = text(names.Get("message"))
	}
	crd.Storage = text(spec.Get(`versions.#(storage==true).name`))
	crd.HasWebhook = spec.Get("conversion.strategy").Str == "Webhook"
	for _, version := range raw.Get("status.storedVersions").Array() {
		crd.StoredVersions = append(crd.StoredVersions, text(version))
	}
	for _, version := range spec.Get("versions").Array() {
		if !version.Get("served").Bool() {
			continue
		}
		at := len(crd.versions)
		if version.Get("storage").Bool() {
			at = 0
		}
		crd.versions = slices.Insert(crd.versions, at, crdVersion{text(version.Get("name")), version.Get("subresources.status").IsObject()})
	}
	return crd
}

// GroupKind is the kind that the CRD defines.
func (c *CRD) GroupKind() schema.GroupKind { return schema.GroupKind{Group: c.Group, Kind: c.Kind} }

// ResourceOf returns what a CRD serves in a version. With anyVersion it settles for another, the stored one first.
func ResourceOf(definition *Object, version string, anyVersion bool) (_ Resource, served bool) {
	crd := definition.CRD
	i := slices.IndexFunc(crd.versions, func(v crdVersion) bool { return v.name == version })
	if i < 0 && anyVersion && len(crd.versions) > 0 {
		i = 0
	}
	if !crd.Established || i < 0 {
		return Resource{}, false
	}
	return Resource{
		Group: crd.Group, Version: crd.versions[i].name, Kind: crd.Kind, Plural: crd.Plural,
		Namespaced: crd.Namespaced, HasStatus: crd.versions[i].hasStatus, CRD: definition.UID,
	}, true
}
