package sdk

import (
	"bytes"
	"encoding/json"
	"fmt"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// ask makes a host call, and returns its result undecoded.
func ask(host bridge.Host, to hostImport, request any) (gjson.Result, error) {
	encoded, err := json.Marshal(request)
	if err != nil {
		return gjson.Result{}, fmt.Errorf("encoding the request of %s: %w", to.name, err)
	}
	return askJSON(host, to, encoded)
}

func askJSON(host bridge.Host, to hostImport, request []byte) (gjson.Result, error) {
	answer := to.call(host, request)
	response := unsafe.String(unsafe.SliceData(answer), len(answer)) // nobody else has it
	if result := gjson.Get(response, "result"); result.Exists() {
		return result, nil
	}
	failure := &abi.Error{}
	if err := decode(gjson.Get(response, "error"), failure); err != nil {
		return gjson.Result{}, fmt.Errorf("decoding the error of %s: %w", to.name, err)
	}
	return gjson.Result{}, failure
}

func invoke(host bridge.Host, to hostImport, request, into any) error {
	result, err := ask(host, to, request)
	if err != nil {
		return err
	}
	return decode(result, into)
}

// decode takes texts and raw JSON past encoding/json, which in a guest needs a tenth of a second to check a megabyte.
func decode(value gjson.Result, into any) error {
	if into == nil || !value.Exists() {
		return nil
	}
	switch into := into.(type) {
	case *json.RawMessage:
		*into = json.RawMessage(value.Raw)
		return nil
	case *string:
		if value.Type == gjson.String {
			*into = value.Str
			return nil
		}
	case *[]json.RawMessage:
		if value.IsArray() {
			*into = []json.RawMessage{}
			value.ForEach(func(_, item gjson.Result) bool {
				*into = append(*into, json.RawMessage(item.Raw))
				return true
			})
			return nil
		}
	case json.Unmarshaler:
		if value.IsObject() {
			return into.UnmarshalJSON([]byte(value.Raw))
		}
	}
	return json.Unmarshal([]byte(value.Raw), into)
}

// appendJSON leaves raw JSON for the host to check.
func appendJSON(out []byte, value any) ([]byte, error) {
	switch value := value.(type) {
	case *json.RawMessage:
		if value != nil {
			return appendJSON(out, *value)
		}
	case json.RawMessage:
		if len(bytes.TrimSpace(value)) > 0 { // a blank one would vanish from a list
			return append(out, value...), nil
		}
	case []json.RawMessage:
		if len(value) > 0 {
			return appendList(out, value)
		}
	case []any:
		if len(value) > 0 {
			return appendList(out, value)
		}
	}
	encoded, err := json.Marshal(value)
	return append(out, encoded...), err
}

func appendList[T any](out []byte, items []T) (_ []byte, err error) {
	separator := byte('[')
	for _, item := range items {
		out, err = appendJSON(append(out, separator), item)
		if err != nil {
			return nil, err
		}
		separator = ','
	}
	return append(out, ']'), nil
}
