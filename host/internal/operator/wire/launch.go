package wire

import "encoding/json"

// Launch is what stagehost import has read in the operator's directory, and builds into the module.
type Launch struct {
	Name, Version string
	CRDs          []string
	// Permissions is an abi.Permissions.
	Permissions json.RawMessage
	Kinds       []Kind
	Webhooks    []Webhook
	KeepsMemory bool
	Findings    []Finding
	Accepted    []FindingType
}

// Kind is one that is known with no cluster.
type Kind struct {
	Group, Version, Kind, Plural string
	Namespaced                   bool
	// Shipped is set if the plugin has its CRD.
	Shipped bool
}

// Webhook is one resource of one webhook of a configuration.
type Webhook struct {
	Name, Path               string
	IsMutating               bool
	Group, Version, Resource string
	Operations               []string
	IgnoresFailure           bool
	// Selector is its objectSelector.
	Selector string
	// Unsupported names the parts of its configuration that the host has no place for.
	Unsupported []string
}
