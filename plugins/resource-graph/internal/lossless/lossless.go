// Package lossless makes a conversion between two versions of a spec lose nothing. What the way back would not bring back
// is kept aside, and put in again if the spec has not been changed in that respect.
package lossless

import (
	"encoding/json"
	"reflect"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/tidwall/gjson"
)

// Function converts a spec one way.
type Function func(spec json.RawMessage) (json.RawMessage, error)

// Convert takes a spec there. kept is what Convert returned when the spec came from there, or empty. It returns what must
// be kept for the way back, or nil. Both are JSON merge patches.
func Convert(spec, kept json.RawMessage, there, back Function) (converted, keep json.RawMessage, err error) {
	converted, err = there(spec)
	if err != nil {
		return nil, nil, err
	}
	returned, err := back(converted)
	if err != nil {
		return nil, nil, err
	}
	// Values that depend on each other can only be put in together.
	for _, patch := range append([]json.RawMessage{kept}, leavesOf(gjson.ParseBytes(kept))...) {
		restored, err := jsonpatch.MergePatch(converted, patch)
		if err != nil || !gjson.ParseBytes(patch).IsObject() {
			break // someone has spoilt it
		}
		if again, err := back(restored); err == nil && isEqual(again, returned) {
			converted = restored
		}
	}
	keep, err = jsonpatch.CreateMergePatch(returned, spec)
	if err != nil || string(keep) == "{}" {
		keep = nil
	}
	return converted, keep, err
}

// leavesOf splits a merge patch into one for each field.
func leavesOf(patch gjson.Result) (leaves []json.RawMessage) {
	if !patch.IsObject() || len(patch.Map()) == 0 {
		return []json.RawMessage{json.RawMessage(patch.Raw)}
	}
	patch.ForEach(func(key, value gjson.Result) bool {
		for _, leaf := range leavesOf(value) {
			leaves = append(leaves, json.RawMessage("{"+key.Raw+":"+string(leaf)+"}"))
		}
		return true
	})
	return leaves
}

func isEqual(a, b json.RawMessage) bool {
	return reflect.DeepEqual(gjson.ParseBytes(a).Value(), gjson.ParseBytes(b).Value())
}
