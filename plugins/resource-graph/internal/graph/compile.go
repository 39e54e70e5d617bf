package graph

import (
	"encoding/json"
	"fmt"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/simpleschema"
)

// Host is what compiling needs from outside.
type Host interface {
	Kind(apiVersion, kind string) (Kind, error)
	Check(options abi.CELOptions, expressions []string, variables ...abi.CELVariable) (abi.CELChecked, error)
}

// Kind is what is known of the kind of a resource.
type Kind struct {
	// Schema is set for a custom kind.
	Schema json.RawMessage
	// IsNamespaced and IsClusterScoped are both false for one that is not served yet.
	IsNamespaced, IsClusterScoped bool
}

// Options are what does not come from the spec.
type Options struct {
	// Labels go on the CRD and the instances.
	Labels        map[string]string
	MaxDimensions int
}

// Compiled is a definition that can serve.
type Compiled struct {
	Graph Graph
	CRD   CRD
	// Versions are the kind's besides the stored one.
	Versions []Version
	// Mistakes are reasons to refuse it that need not stop it, since an instance may never come to them. Each begins with its place.
	Mistakes []string
	Warnings []string
}

type compiler struct {
	host    Host
	options Options
	kind    kindSpec
	result  Compiled

	resources []*resource
	// variables are the instance, the ids, and with no types the iterators and [Each].
	variables []abi.CELVariable
	uses      []*use
}

// Compile checks a definition's spec. An error begins with the place of the mistake, and wraps any of the host's.
func Compile(host Host, definition json.RawMessage, options Options) (*Compiled, error) {
	c := &compiler{host: host, options: options}
	c.result.Graph = Graph{Format: Format, Labels: options.Labels, Uses: map[string][]string{}, Schemas: map[string]json.RawMessage{}}
	var whole spec
	if err := decode("spec", definition, &whole); err != nil {
		return nil, err
	}
	if err := decode("spec.schema", whole.Schema, &c.kind); err != nil {
		return nil, err
	}
	specSchema, err := schemaOf("spec.schema", c.kind.Spec, c.kind.Types)
	if err != nil {
		return nil, err
	}
	c.variables = []abi.CELVariable{c.instance(specSchema), {Name: Each}}
	if err := c.addResources(whole.Resources); err != nil {
		return nil, err
	}
	if err := c.addStatus(); err != nil {
		return nil, err
	}
	if err := c.checkExpressions(); err != nil {
		return nil, err
	}
	c.checkEmptySpec(specSchema)
	if err := c.checkTemplates(); err != nil {
		return nil, err
	}
	return c.finish(specSchema)
}

func (c *compiler) finish(specSchema json.RawMessage) (_ *Compiled, err error) {
	var nodes []*Node
	for _, r := range c.resources {
		nodes = append(nodes, r.Node)
	}
	c.result.Graph.Nodes, err = order(nodes)
	if err != nil {
		return nil, err
	}
	statusSchema, err := c.statusSchema()
	if err != nil {
		return nil, err
	}
	c.result.CRD = newCRD(c.kind, c.options.Labels, specSchema, statusSchema)
	if err := c.addVersions(specSchema, statusSchema); err != nil {
		return nil, err
	}
	return &c.result, nil
}

func schemaOf(path string, fields, types json.RawMessage) (json.RawMessage, error) {
	converted, err := simpleschema.Convert(fields, types)
	if err != nil {
		return nil, fmt.Errorf("%s.%w", path, err)
	}
	encoded, err := json.Marshal(converted)
	if err != nil {
		return nil, fmt.Errorf("%s.spec: %w", path, err)
	}
	return encoded, nil
}

func (c *compiler) instance(specSchema json.RawMessage) abi.CELVariable {
	return abi.CELVariable{Name: Instance, Kind: c.kind.Kind, Schema: objectSchema(map[string]json.RawMessage{"spec": specSchema})}
}

func (c *compiler) noteMistake(path, format string, args ...any) {
	c.result.Mistakes = append(c.result.Mistakes, path+": "+fmt.Sprintf(format, args...))
}

func (c *compiler) warn(path, format string, args ...any) {
	c.result.Warnings = append(c.result.Warnings, path+": "+fmt.Sprintf(format, args...))
}
