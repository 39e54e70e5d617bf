package kube

import (
	"fmt"
	"unsafe"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
)

// lenient reads whatever encoding/json would.
var lenient = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// view reads JSON where it lies. Copy any text that is to outlast the bytes.
func view(data []byte) gjson.Result {
	return gjson.Parse(unsafe.String(unsafe.SliceData(data), len(data)))
}

// ParseObject reads the JSON of an object of a resource.
func ParseObject(resource Resource, data []byte) (*Object, error) {
	return parseObject(resource, view(data), nil)
}

// parseObject reads an object, which may be a list item with no kind, or metadata alone. It keeps nothing of raw.
// wantsBody is as in [Collection].
func parseObject(resource Resource, raw gjson.Result, wantsBody func(*Object) bool) (*Object, error) {
	type field struct{ key, value gjson.Result }
	o := &Object{}
	o.APIVersion, o.Kind = resource.APIVersion(), resource.Kind
	fields := make([]field, 0, 4)
	var metadata []byte
	var isPartial bool
	size := len(`{"apiVersion":"","kind":""}`) + len(o.APIVersion) + len(o.Kind)
	raw.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "apiVersion":
			return true
		case "kind":
			isPartial = value.Str == "PartialObjectMetadata"
			return true
		case "metadata":
			metadata = o.withoutManagedFields(value)
			value = view(metadata)
		}
		fields = append(fields, field{key, value})
		size += len(key.Raw) + len(value.Raw) + len(",:")
		return true
	})
	if err := jsonv2.Unmarshal(metadata, &o.ObjectMeta, lenient); err != nil {
		return nil, fmt.Errorf("reading a %s from the API server: %w", o.Kind, err)
	}
	if resource.GroupResource() == CRDs.GroupResource() {
		o.CRD = summarizeCRD(raw)
	}
	if isPartial || wantsBody != nil && !wantsBody(o) {
		return o, nil
	}
	body := fmt.Appendf(make([]byte, 0, size), `{"apiVersion":%q,"kind":%q`, o.APIVersion, o.Kind)
	for _, f := range fields {
		body = appendField(append(body, ','), f.key, f.value)
	}
	o.Body = append(body, '}')
	return o, nil
}

// withoutManagedFields takes those into the object's [Managers].
func (o *Object) withoutManagedFields(metadata gjson.Result) []byte {
	out := append(make([]byte, 0, len(metadata.Raw)), '{')
	metadata.ForEach(func(key, value gjson.Result) bool {
		if key.Str == "managedFields" {
			o.Managers = readManagers(value)
			return true
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		out = appendField(out, key, value)
		return true
	})
	return append(out, '}')
}

// parseVerbatim keeps the managedFields in the body, and gives metadata alone a body too.
func parseVerbatim(resource Resource, raw gjson.Result) (*Object, error) {
	o, err := parseObject(resource, raw, func(*Object) bool { return false })
	if err != nil {
		return nil, err
	}
	body := fmt.Appendf(make([]byte, 0, len(raw.Raw)+64), `{"apiVersion":%q,"kind":%q`, o.APIVersion, o.Kind)
	raw.ForEach(func(key, value gjson.Result) bool {
		if key.Str != "apiVersion" && key.Str != "kind" {
			body = appendField(append(body, ','), key, value)
		}
		return true
	})
	o.Body = append(body, '}')
	return o, nil
}
