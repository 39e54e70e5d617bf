package main

import (
	"fmt"
	"slices"
	"strings"
)

func typeScript(d document) []byte {
	text := fmt.Appendf(nil, "// %s\n", heading)
	for name, s := range sorted(d.Definitions) {
		text = fmt.Appendf(text, "\n/** %s */\n", s.Description)
		if s.Enum != nil {
			text = fmt.Appendf(text, "export type %s = \"%s\";\n", name, strings.Join(s.Enum, `" | "`))
			continue
		}
		text = fmt.Appendf(text, "export interface %s {\n", name)
		for field, property := range sorted(s.Properties) {
			if property.Description != "" {
				text = fmt.Appendf(text, "  /** %s */\n", property.Description)
			}
			if !slices.Contains(s.Required, field) {
				field += "?"
			}
			text = fmt.Appendf(text, "  %s: %s;\n", field, typeScriptType(property))
		}
		text = append(text, "}\n"...)
	}
	text = append(text, "\n/** Imports are the host's functions. Bytes are base64. */\nexport interface Imports {\n"...)
	for name, s := range sorted(d.Imports) {
		text = fmt.Appendf(text, "  %s: { request: %s; result: %s };\n", name, typeScriptType(s.Request), typeScriptType(s.Result))
	}
	return append(text, "}\n"...)
}

func typeScriptType(s *schema) (name string) {
	switch {
	case s.Ref != "":
		name = s.refName()
	case s.Type == nil:
		name = "unknown"
	case s.Items != nil:
		name = typeScriptType(s.Items) + "[]"
	case s.Values != nil:
		name = "Record<string, " + typeScriptType(s.Values) + ">"
	case s.is("integer"):
		name = "number"
	default:
		name = s.Type[0]
	}
	if s.is("null") {
		name += " | null"
	}
	return name
}
