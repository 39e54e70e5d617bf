package simpleschema

import (
	"encoding/json"
	"strings"

	"github.com/tidwall/gjson"
)

// WithDefaults gives a value the defaults of its OpenAPI schema, as the API server does.
func WithDefaults(schema, value gjson.Result) json.RawMessage {
	if !strings.Contains(schema.Raw, `"default"`) || !value.IsArray() && !value.IsObject() {
		return json.RawMessage(value.Raw)
	}
	var encoded json.RawMessage
	if value.IsArray() {
		items := []json.RawMessage{}
		for _, item := range value.Array() {
			items = append(items, WithDefaults(schema.Get("items"), item))
		}
		encoded, _ = json.Marshal(items) // they are valid
		return encoded
	}
	fields, properties := map[string]json.RawMessage{}, schema.Get("properties").Map()
	for name, field := range value.Map() {
		fieldSchema, isKnown := properties[name]
		if !isKnown {
			fieldSchema = schema.Get("additionalProperties")
		}
		fields[name] = WithDefaults(fieldSchema, field)
	}
	for name, property := range properties {
		if fallback := property.Get("default"); fields[name] == nil && fallback.Exists() {
			fields[name] = WithDefaults(property, fallback)
		}
	}
	encoded, _ = json.Marshal(fields) // they are valid
	return encoded
}
