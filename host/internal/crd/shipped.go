package crd

import apischema "k8s.io/apimachinery/pkg/runtime/schema"

// Shipped is a definition that a plugin ships.
type Shipped struct {
	Name string
	apischema.GroupKind
	Plural string
	JSON   []byte
	// Digest is that of JSON.
	Digest string
}
