package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const rustPreamble = `//! The wire types of the ABI, and the host's functions.
//!
//! Later releases add fields, so end a struct literal with ` + "`..Default::default()`" + `.

// %s

use crate::wire::{base64, is_default, null_as_default};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
`

var (
	initialism = regexp.MustCompile(`^(CEL|HTTP|TCP|TLS)`)
	capital    = regexp.MustCompile(`[A-Z]`)
)

func rust(d document) []byte {
	text := fmt.Appendf(nil, rustPreamble, heading)
	for name, s := range sorted(d.Definitions) {
		text = fmt.Appendf(text, "\n/// %s\n", s.Description)
		if s.Enum != nil {
			text = appendRustEnum(text, name, s)
		} else {
			text = appendRustStruct(text, name, s, d)
		}
	}
	text = append(text, "\nimports! {\n"...)
	for name, s := range sorted(d.Imports) {
		text = fmt.Appendf(text, "    %s(%s) -> %s;\n", name, rustType(s.Request), rustType(s.Result))
	}
	return append(text, "}\n"...)
}

func appendRustEnum(text []byte, name string, s *schema) []byte {
	text = append(text, "#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]\n#[non_exhaustive]\n"...)
	text = fmt.Appendf(text, "pub enum %s {\n    #[default]\n", rustName(name))
	for _, value := range s.Enum {
		text = fmt.Appendf(text, "    #[serde(rename = %q)]\n    %s,\n", value, capitalised(value))
	}
	return append(text, "}\n"...)
}

func appendRustStruct(text []byte, name string, s *schema, d document) []byte {
	text = append(text, "#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]\n#[serde(default, rename_all = \"camelCase\")]\n"...)
	text = fmt.Appendf(text, "pub struct %s {\n", rustName(name))
	for field, property := range sorted(s.Properties) {
		if property.Description != "" {
			text = fmt.Appendf(text, "    /// %s\n", property.Description)
		}
		fieldType, isOptional := rustType(property), !slices.Contains(s.Required, field)
		isEnum := property.Ref != "" && d.Definitions[property.refName()].Enum != nil
		if property.AbsentIsNotZero || isOptional && isEnum {
			fieldType = "Option<" + fieldType + ">"
		}
		if isOptional {
			text = append(text, "    #[serde(skip_serializing_if = \"is_default\")]\n"...)
		}
		if property.ContentEncoding != "" {
			text = append(text, "    #[serde(with = \"base64\")]\n"...)
		} else if property.is("null") {
			text = append(text, "    #[serde(deserialize_with = \"null_as_default\")]\n"...)
		}
		text = fmt.Appendf(text, "    pub %s: %s,\n", rustField(field), fieldType)
	}
	return append(text, "}\n"...)
}

func rustType(s *schema) string {
	switch {
	case s.Ref != "":
		return rustName(s.refName())
	case s.Type == nil:
		return "Value"
	case s.Items != nil:
		return "Vec<" + rustType(s.Items) + ">"
	case s.Values != nil:
		return "BTreeMap<String, " + rustType(s.Values) + ">"
	case s.ContentEncoding != "":
		return "Vec<u8>"
	}
	return map[string]string{"string": "String", "boolean": "bool", "integer": "i64", "number": "f64"}[s.Type[0]]
}

func capitalised(word string) string { return strings.ToUpper(word[:1]) + strings.ToLower(word[1:]) }

func rustName(name string) string { return initialism.ReplaceAllStringFunc(name, capitalised) }

func rustField(name string) string {
	if name == "type" || name == "continue" {
		return "r#" + name
	}
	return strings.ToLower(capital.ReplaceAllString(name, "_$0"))
}
