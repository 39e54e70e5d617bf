// Package template finds and fills in the ${...} expressions of a JSON document.
package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Text is a string with expressions. A literal, which may be empty, stands before and after each.
type Text struct {
	Literals, Expressions []string
}

// IsWhole reports whether it is one expression and nothing else, so that it takes the expression's type.
func (t Text) IsWhole() bool {
	return len(t.Expressions) == 1 && t.Literals[0] == "" && t.Literals[1] == ""
}

// HasUnclosed reports whether a ${ in it is plain text.
func (t Text) HasUnclosed() bool {
	return slices.ContainsFunc(t.Literals, func(literal string) bool { return strings.Contains(literal, "${") })
}

// Parse splits a string. A ${ that is never closed is text.
func Parse(s string) (t Text, _ error) {
	var literal strings.Builder
	for {
		before, rest, found := strings.Cut(s, "${")
		literal.WriteString(before)
		if !found {
			t.Literals = append(t.Literals, literal.String())
			return t, nil
		}
		end, err := endOfExpression(rest, true)
		if end < 0 && err == nil { // a stray apostrophe must not turn an expression into text
			end, err = endOfExpression(rest, false)
		}
		switch {
		case err != nil:
			return t, err
		case end < 0:
			literal.WriteString("${")
			s = rest
		default:
			t.Literals, t.Expressions, s = append(t.Literals, literal.String()), append(t.Expressions, rest[:end]), rest[end+1:]
			literal.Reset()
		}
	}
}

// endOfExpression is negative if there is none. Without asCEL only double quotes hide a brace.
func endOfExpression(s string, asCEL bool) (int, error) {
	depth, closer := 0, byte(0) // of the string or comment that i lies in
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case closer != 0 && c == closer:
			closer = 0
		case closer != 0:
			if c == '\\' && closer != '\n' {
				i++
			}
		case c == '"' || c == '\'' && asCEL:
			closer = c
		case asCEL && strings.HasPrefix(s[i:], "//"):
			closer = '\n'
		case strings.HasPrefix(s[i:], "${"):
			return 0, errors.New(`an expression cannot hold another; for a literal ${NAME} write ${"${NAME}"}`)
		case c == '{':
			depth++
		case c == '}' && depth == 0:
			return i, nil
		case c == '}':
			depth--
		}
	}
	return -1, nil
}

// Fill returns the text as JSON, given the value of each expression.
func (t Text) Fill(valueOf func(expression string) (json.RawMessage, error)) (json.RawMessage, error) {
	if t.IsWhole() {
		return valueOf(t.Expressions[0])
	}
	var filled strings.Builder
	for i, expression := range t.Expressions {
		raw, err := valueOf(expression)
		if err != nil {
			return nil, err
		}
		value := gjson.ParseBytes(raw)
		switch value.Type {
		case gjson.JSON:
			return nil, fmt.Errorf("${%s} is a list or a map, and so cannot be part of a string", expression)
		case gjson.Null:
			return nil, fmt.Errorf("${%s} has no value, and so cannot be part of a string; give an optional one with orValue()", expression)
		}
		filled.WriteString(t.Literals[i] + value.String())
	}
	return json.Marshal(filled.String() + t.Literals[len(t.Expressions)])
}

// Replacer gives the JSON that takes the place of a string.
type Replacer = func(path string, text Text) (json.RawMessage, error)

// Rewrite returns a document with each string that has expressions replaced. A field or item whose replacement is
// empty is left out. An error begins with the path.
func Rewrite(path string, document gjson.Result, replace Replacer) (json.RawMessage, error) {
	return rewrite(path, document, replace, false)
}

// RewriteSparse is [Rewrite], and also leaves out a null replacement, and a map or list from which everything was left out.
func RewriteSparse(path string, document gjson.Result, replace Replacer) (json.RawMessage, error) {
	return rewrite(path, document, replace, true)
}

func rewrite(path string, document gjson.Result, replace Replacer, sparse bool) (_ json.RawMessage, err error) {
	if !strings.Contains(document.Raw, "${") {
		return json.RawMessage(document.Raw), nil
	}
	if document.Type == gjson.String {
		text, err := Parse(document.Str)
		var value json.RawMessage
		if err == nil {
			value, err = replace(path, text)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if sparse && string(value) == "null" {
			return nil, nil
		}
		return value, nil
	}
	out, isList := json.RawMessage{document.Raw[0]}, document.IsArray()
	document.ForEach(func(key, item gjson.Result) bool {
		inner, name := path+"."+key.Str, key.Raw+":"
		if isList {
			inner, name = path+"["+key.String()+"]", ""
		}
		var value json.RawMessage
		if value, err = rewrite(inner, item, replace, sparse); len(value) > 0 {
			if len(out) > 1 {
				out = append(out, ',')
			}
			out = append(append(out, name...), value...)
		}
		return err == nil
	})
	if sparse && len(out) == 1 {
		return nil, err
	}
	if isList {
		return append(out, ']'), err
	}
	return append(out, '}'), err
}

// Walk visits each string of a document that has expressions.
func Walk(path string, document gjson.Result, visit func(path string, text Text)) error {
	_, err := Rewrite(path, document, func(path string, text Text) (json.RawMessage, error) {
		visit(path, text)
		return nil, nil
	})
	return err
}
