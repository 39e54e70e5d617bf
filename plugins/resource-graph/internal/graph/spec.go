package graph

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/plugins/resource-graph/internal/simpleschema"
)

type spec struct {
	Schema    json.RawMessage   `json:"schema"`
	Resources []json.RawMessage `json:"resources"`
}

type kindSpec struct {
	Group      string            `json:"group"`
	Version    string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Scope      string            `json:"scope"`
	ShortNames []string          `json:"shortNames"`
	Categories []string          `json:"categories"`
	Columns    []json.RawMessage `json:"additionalPrinterColumns"`
	Metadata   crdMetadata       `json:"metadata"`
	Spec       json.RawMessage   `json:"spec"`
	Types      json.RawMessage   `json:"types"`
	Status     json.RawMessage   `json:"status"`
	Versions   []json.RawMessage `json:"versions"`
}

type versionSpec struct {
	Name       string            `json:"apiVersion"`
	Served     *bool             `json:"served"`
	Columns    []json.RawMessage `json:"additionalPrinterColumns"`
	Spec       json.RawMessage   `json:"spec"`
	ToStored   json.RawMessage   `json:"toStored"`
	FromStored json.RawMessage   `json:"fromStored"`
}

type crdMetadata struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

type resourceSpec struct {
	ID          string              `json:"id"`
	Template    json.RawMessage     `json:"template"`
	ExternalRef json.RawMessage     `json:"externalRef"`
	ReadyWhen   []string            `json:"readyWhen"`
	IncludeWhen []string            `json:"includeWhen"`
	ForEach     []map[string]string `json:"forEach"`
}

// ExternalRef names what an external node reads.
type ExternalRef struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Name      string          `json:"name"`
		Namespace string          `json:"namespace"`
		Selector  json.RawMessage `json:"selector"`
	} `json:"metadata"`
}

// JSONTypes returns a value of each type that the package encodes or decodes.
func JSONTypes() []any {
	return []any{spec{}, kindSpec{}, versionSpec{}, resourceSpec{}, ExternalRef{}, labelSelector{}, CRD{}, Graph{}, []Version{}, simpleschema.Schema{}}
}

// decode refuses unknown fields, which a newer CRD than ours lets through.
func decode(path string, data json.RawMessage, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil {
		return nil
	}
	if field, isUnknown := strings.CutPrefix(err.Error(), "json: unknown field "); isUnknown {
		return fmt.Errorf("%s: field %s is not supported", path, field)
	}
	return fmt.Errorf("%s: %w", path, err)
}

var (
	namePattern = regexp.MustCompile(`^[a-z][a-zA-Z0-9]*$`)
	reserved    = strings.Fields(`schema each instance spec status metadata namespace self
		true false null in as break const continue else for function if import let loop package return var void while`)
)

func checkName(name string) error {
	switch {
	case !namePattern.MatchString(name):
		return fmt.Errorf("%q is not in lowerCamelCase", name)
	case slices.Contains(reserved, name):
		return fmt.Errorf("%q is a reserved word", name)
	}
	return nil
}

// checkTemplate looks at what must be there before any expression is filled in.
func checkTemplate(manifest gjson.Result) error {
	for _, field := range []string{"apiVersion", "kind"} {
		if value := manifest.Get(field).Str; value == "" || strings.Contains(value, "${") {
			return fmt.Errorf("%s must be set, and cannot be an expression", field)
		}
	}
	if strings.HasPrefix(manifest.Get("apiVersion").Str, "stagehost.dev/") {
		return errors.New("a graph cannot use the host's own kinds")
	}
	if metadata := manifest.Get("metadata"); metadata.Type != gjson.String && !metadata.Get("name").Exists() && !metadata.Get("selector").Exists() {
		return errors.New("metadata.name must be set")
	}
	return nil
}
