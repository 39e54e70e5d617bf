package crd

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apischema "k8s.io/apimachinery/pkg/runtime/schema"
)

// Shipped is a definition that a plugin ships.
type Shipped struct {
	Name string
	apischema.GroupKind
	Plural string
	JSON   []byte
	// Digest differs between two that would be installed differently.
	Digest   string
	Versions []string
	// Conversion is as in JSON.
	Conversion *apiextensionsv1.CustomResourceConversion
	// Converts is set if the plugin has a convert stage for it.
	Converts bool
}
