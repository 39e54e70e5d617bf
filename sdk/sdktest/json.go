package sdktest

import (
	"encoding/json"
	"reflect"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
)

func (h *Host) encode(value any) json.RawMessage {
	h.t.Helper()
	encoded, err := json.Marshal(value)
	if err != nil {
		h.t.Fatal(err)
	}
	return encoded
}

// decode replaces what into points to, and reports whether there was anything to decode.
func (h *Host) decode(data json.RawMessage, into any) bool {
	h.t.Helper()
	if data == nil || string(data) == "null" {
		return false
	}
	target := reflect.ValueOf(into)
	if target.Kind() != reflect.Pointer {
		h.t.Fatalf("sdktest needs a pointer, not %T", into)
	}
	target.Elem().SetZero()
	if err := json.Unmarshal(data, into); err != nil {
		h.t.Fatal(err)
	}
	return true
}

func (h *Host) refOf(object json.RawMessage) abi.ObjectRef {
	h.t.Helper()
	ref := parseRef(object)
	if ref.APIVersion == "" || ref.Kind == "" || ref.Name == "" {
		h.t.Fatalf("an object needs apiVersion, kind and metadata.name: %s", object)
	}
	return ref
}

func parseRef(object json.RawMessage) abi.ObjectRef {
	fields := gjson.GetManyBytes(object, "apiVersion", "kind", "metadata.namespace", "metadata.name")
	return abi.ObjectRef{APIVersion: fields[0].Str, Kind: fields[1].Str, Namespace: fields[2].Str, Name: fields[3].Str}
}
