package source

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
	nodes "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"sigs.k8s.io/yaml"

	"github.com/stagehost/stagehost/internal/codec"
)

// Document is a value in a YAML or JSON text.
type Document struct {
	JSON []byte

	origin codec.Document
	// path leads from the origin to an item of a list.
	path string
}

// Documents returns the objects of a YAML or JSON text as JSON. It takes the text as editors save it, and leaves
// out empty documents.
func Documents(text []byte) (all [][]byte, err error) {
	documents, err := parse(text)
	for _, document := range documents {
		all = append(all, document.JSON)
	}
	return all, err
}

func parse(text []byte) (documents []Document, err error) {
	text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, err
	}
	if !bytes.Contains(text, []byte("\n")) {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	for _, part := range codec.Split(text) {
		for _, origin := range splitJSON(part) {
			data, err := origin.Text, error(nil)
			if !json.Valid(data) { // YAML does not take all of JSON's escapes
				data, err = yaml.YAMLToJSONStrict(data)
			}
			if err != nil {
				return nil, origin.Locate(err)
			}
			if string(data) != "null" {
				documents = append(documents, Document{JSON: data, origin: origin})
			}
		}
	}
	return documents, nil
}

// splitJSON cuts a stream of JSON values, as from jq, into its values. It leaves anything else whole.
func splitJSON(whole codec.Document) (values []codec.Document) {
	for decoder, line, from := json.NewDecoder(bytes.NewReader(whole.Text)), whole.Line, 0; ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values
		} else if err != nil {
			return []codec.Document{whole}
		}
		start := int(decoder.InputOffset()) - len(value)
		line, from = line+bytes.Count(whole.Text[from:start], []byte("\n")), start
		values = append(values, codec.Document{Text: value, Line: line})
	}
}

// Objects is [Documents] for Kubernetes objects. It unwraps lists, and checks that each has a kind and a name.
func Objects(text []byte) (objects []Document, err error) {
	pending, err := parse(text)
	for len(pending) > 0 && err == nil {
		d := pending[0]
		var items []Document
		items, objects, err = d.unwrap(objects)
		pending = append(items, pending[1:]...)
	}
	return objects, err
}

// unwrap returns the items of a list, or adds an object to the others.
func (d Document) unwrap(others []Document) (items, objects []Document, _ error) {
	list, path := gjson.ParseBytes(d.JSON), d.path
	if strings.HasSuffix(list.Get("kind").Str, "List") && !list.Get("metadata.name").Exists() {
		list, path = list.Get("items"), path+".items"
	} else if !list.IsArray() {
		for _, field := range []string{"apiVersion", "kind", "metadata.name"} {
			if value := list.Get(field); value.Str == "" {
				return nil, nil, fmt.Errorf("line %d: an object needs %s, as a string", d.Line(field), field)
			}
		}
		return nil, append(others, d), nil
	}
	for i, item := range list.Array() {
		items = append(items, Document{JSON: []byte(item.Raw), origin: d.origin, path: fmt.Sprint(path, ".", i)})
	}
	return items, others, nil
}

// Line returns the line of a field such as spec.ports[0].name, or of the nearest that the document has.
func (d Document) Line(field string) int {
	var root nodes.Node
	if nodes.Unmarshal(d.origin.Text, &root) != nil || len(root.Content) == 0 {
		return d.origin.Line
	}
	node, line := root.Content[0], root.Content[0].Line
	for _, step := range strings.FieldsFunc(d.path+"."+field, func(r rune) bool { return strings.ContainsRune(".[]", r) }) {
		children := node.Content
		if i, err := strconv.Atoi(step); err == nil && node.Kind == nodes.SequenceNode && i >= 0 && i < len(children) {
			node, line = children[i], children[i].Line
			continue
		}
		for i := 0; node.Kind == nodes.MappingNode && i < len(children); i += 2 {
			if children[i].Value == step {
				node, line = children[i+1], children[i].Line
				break
			}
		}
	}
	return d.origin.Line + line - 1
}
