package abi

import "encoding/json"

// CELRequest is the request of cel_check and cel_eval.
type CELRequest struct {
	Expressions []string      `json:"expressions"`
	Variables   []CELVariable `json:"variables,omitempty"`
	CELOptions
}

// CELOptions say how JSON becomes CEL values. Give cel_eval those that cel_check had.
type CELOptions struct {
	// Formats makes bytes, a timestamp or a duration of a string whose schema has format byte, date or duration, as
	// Kubernetes' own CEL does. A Secret's values are then bytes. A timestamp comes out in whole seconds of UTC.
	Formats bool `json:"formats,omitempty"`
	// Doubles makes a double of every number from json.unmarshal. Otherwise a whole one is an int.
	Doubles bool `json:"doubles,omitempty"`
}

// CELVariable is a name that expressions may use. With no kind and no schema it may hold anything.
type CELVariable struct {
	Name string `json:"name"`
	// APIVersion and Kind tell cel_check that it is a Kubernetes object. The host knows the schemas of built-in kinds.
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	// Schema is an OpenAPI schema, as in a CRD.
	Schema json.RawMessage `json:"schema,omitempty"`
	// List tells cel_check that it is a list of what the other fields describe.
	List bool `json:"list,omitempty"`
	// Outline has cel_check know only the fields that this value has, and all within one that it has as a string. The schema
	// of a whole kind is slow for a guest to read.
	Outline json.RawMessage `json:"outline,omitempty"`
	// Value is for cel_eval.
	Value json.RawMessage `json:"value,omitempty"`
}

// CELChecked is the result of cel_check.
type CELChecked struct {
	// Results are in the order of the expressions.
	Results []CELType `json:"results"`
	// Schemas hold, by variable, the part of its schema that cel_eval needs to tell floats and timestamps.
	Schemas map[string]json.RawMessage `json:"schemas,omitempty"`
}

// CELType is what an expression gives, or what is wrong with it.
type CELType struct {
	// Variables are those that it uses, sorted.
	Variables []string `json:"variables,omitempty"`
	// Functions are those that it calls, sorted, apart from methods and operators.
	Functions []string `json:"functions,omitempty"`
	// Schema is structural, so it can stand in a CRD.
	Schema json.RawMessage `json:"schema,omitempty"`
	Error  string          `json:"error,omitempty"`
}

// CELEvaluated is the result of cel_eval.
type CELEvaluated struct {
	// Results are in the order of the expressions.
	Results []CELValue `json:"results"`
}

// CELValue is what an expression gave. An empty optional is null.
type CELValue struct {
	Value json.RawMessage `json:"value,omitempty"`
	Error string          `json:"error,omitempty"`
	// Missing is set if the error is that a variable, field, key or index is not there.
	Missing bool `json:"missing,omitempty"`
	// Omitted is set if the value is null because it is omit().
	Omitted bool `json:"omitted,omitempty"`
	// HasBytes is set, under [CELOptions.Formats], if the value is or holds bytes that have been turned into base64.
	HasBytes bool `json:"hasBytes,omitempty"`
	// Schema tells the types that JSON does not, if the value has any, under [CELOptions.Formats]. It is fit for a variable.
	Schema json.RawMessage `json:"schema,omitempty"`
}
