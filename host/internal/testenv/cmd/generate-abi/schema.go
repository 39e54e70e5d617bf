package main

import (
	"iter"
	"maps"
	"slices"
	"strings"
)

// document is a JSON Schema whose definitions are the wire types.
type document struct {
	Schema      string               `json:"$schema"`
	Comment     string               `json:"$comment"`
	Title       string               `json:"title"`
	Exports     map[string]signature `json:"x-exports"`
	Imports     map[string]signature `json:"x-imports"`
	Definitions map[string]*schema   `json:"$defs"`
}

type signature struct {
	Request *schema `json:"request,omitempty"`
	Result  *schema `json:"result"`
}

// schema allows any value if it is empty.
type schema struct {
	Ref         string `json:"$ref,omitempty"`
	Description string `json:"description,omitempty"`
	// Type is one type, and then "null" if a required field may be that when it is empty.
	Type            []string           `json:"type,omitempty"`
	ContentEncoding string             `json:"contentEncoding,omitempty"`
	Enum            []string           `json:"enum,omitempty"`
	Items           *schema            `json:"items,omitempty"`
	Values          *schema            `json:"additionalProperties,omitempty"`
	Properties      map[string]*schema `json:"properties,omitempty"`
	Required        []string           `json:"required,omitempty"`
	// AbsentIsNotZero is set for an optional field whose absence means something else than false or empty.
	AbsentIsNotZero bool `json:"x-absent-is-not-zero,omitempty"`
}

const refPrefix = "#/$defs/"

func (s *schema) refName() string { return strings.TrimPrefix(s.Ref, refPrefix) }

func (s *schema) is(typeName string) bool { return slices.Contains(s.Type, typeName) }

func sorted[V any](all map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, name := range slices.Sorted(maps.Keys(all)) {
			if !yield(name, all[name]) {
				return
			}
		}
	}
}
