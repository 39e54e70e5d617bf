package crd

import apischema "k8s.io/apimachinery/pkg/runtime/schema"

// Shipped is a definition that a plugin ships.
type Shipped struct {
	Name string
	apischema.GroupKind
	Plural string
	JSON   []byte
	// Digest differs between two that would be installed differently.
	Digest   string
	Versions []string
	// Converts is set if the plugin has a convert stage for it.
	Converts bool
}
