package graph

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	"github.com/gobuffalo/flect"

	"github.com/stagehost/stagehost/sdk"
)

// SchemaDigest is the annotation that tells a new schema from a CRD that somebody has edited.
const SchemaDigest = "resource-graph.stagehost.dev/schema"

// CRD is a CustomResourceDefinition. Its first version is the stored one.
type CRD struct {
	sdk.Metadata
	Spec crdSpec `json:"spec"`
}

type crdSpec struct {
	Group    string       `json:"group"`
	Scope    string       `json:"scope"`
	Names    crdNames     `json:"names"`
	Versions []crdVersion `json:"versions"`
}

type crdNames struct {
	Kind       string   `json:"kind"`
	ListKind   string   `json:"listKind"`
	Plural     string   `json:"plural"`
	Singular   string   `json:"singular"`
	ShortNames []string `json:"shortNames,omitempty"`
	Categories []string `json:"categories,omitempty"`
}

type crdVersion struct {
	Name    string            `json:"name"`
	Served  bool              `json:"served"`
	Storage bool              `json:"storage"`
	Columns []json.RawMessage `json:"additionalPrinterColumns"`
	Schema  struct {
		OpenAPI json.RawMessage `json:"openAPIV3Schema"`
	} `json:"schema"`
	Subresources struct {
		Status struct{} `json:"status"`
	} `json:"subresources"`
}

var defaultColumns = []json.RawMessage{
	json.RawMessage(`{"name":"State","type":"string","jsonPath":".status.state","description":"How far the instance has come"}`),
	json.RawMessage(`{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status","description":"Whether all its resources are ready"}`),
	json.RawMessage(`{"name":"Age","type":"date","jsonPath":".metadata.creationTimestamp","description":"The time since it was created"}`),
}

func newVersion(name string, columns []json.RawMessage, spec, status json.RawMessage) crdVersion {
	version := crdVersion{Name: name, Served: true, Columns: columns}
	if len(columns) == 0 {
		version.Columns = defaultColumns
	}
	version.Schema.OpenAPI = objectSchema(map[string]json.RawMessage{
		"apiVersion": stringSchema, "kind": stringSchema, "metadata": json.RawMessage(`{"type":"object"}`), "spec": spec, "status": status,
	})
	return version
}

func (crd *CRD) addVersion(version crdVersion, spec json.RawMessage) {
	crd.Spec.Versions = append(crd.Spec.Versions, version)
	crd.Annotations[SchemaDigest] = digestOf(fmt.Appendf(nil, "%s %s %s", crd.Annotations[SchemaDigest], version.Name, spec))
}

func digestOf(data []byte) string { return fmt.Sprintf("%.16x", sha256.Sum256(data)) }

func newCRD(kind kindSpec, labels map[string]string, spec, status json.RawMessage) CRD {
	version := newVersion(kind.Version, kind.Columns, spec, status)
	version.Storage = true
	singular := strings.ToLower(kind.Kind)
	crd := CRD{Spec: crdSpec{
		Group: cmp.Or(kind.Group, "kro.run"), Scope: cmp.Or(kind.Scope, "Namespaced"), Versions: []crdVersion{version},
		Names: crdNames{
			Kind: kind.Kind, ListKind: kind.Kind + "List", Plural: flect.Pluralize(singular), Singular: singular,
			ShortNames: kind.ShortNames, Categories: kind.Categories,
		},
	}}
	crd.APIVersion, crd.Kind, crd.Name = "apiextensions.k8s.io/v1", "CustomResourceDefinition", crd.Spec.Names.Plural+"."+crd.Spec.Group
	crd.Labels, crd.Annotations = map[string]string{}, map[string]string{}
	maps.Copy(crd.Labels, kind.Metadata.Labels)
	maps.Copy(crd.Labels, labels)
	maps.Copy(crd.Annotations, kind.Metadata.Annotations)
	crd.Annotations[SchemaDigest] = digestOf(spec)
	return crd
}
