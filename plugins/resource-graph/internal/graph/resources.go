package graph

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/template"
)

// resource is a node, with what only compiling needs.
type resource struct {
	*Node
	// path is that of its template or externalRef.
	path     string
	kind     Kind
	variable abi.CELVariable
}

func (r *resource) iterators() (names []string) {
	for _, dimension := range r.ForEach {
		names = append(names, dimension.Name)
	}
	return names
}

func (c *compiler) isID(name string) bool {
	return slices.ContainsFunc(c.resources, func(r *resource) bool { return r.ID == name })
}

func (c *compiler) addResources(all []json.RawMessage) error {
	for i, data := range all {
		if err := c.addResource(fmt.Sprintf("spec.resources[%d]", i), data); err != nil {
			return err
		}
	}
	for _, r := range c.resources {
		for i, name := range r.iterators() {
			if c.isID(name) {
				return fmt.Errorf("spec.resources[%s].forEach[%d]: %q is also an id", r.ID, i, name)
			}
			if !slices.ContainsFunc(c.variables, named(name)) {
				c.variables = append(c.variables, abi.CELVariable{Name: name})
			}
		}
	}
	return nil
}

func named(name string) func(abi.CELVariable) bool {
	return func(v abi.CELVariable) bool { return v.Name == name }
}

func (c *compiler) addResource(path string, data json.RawMessage) error {
	var written resourceSpec
	if err := decode(path, data, &written); err != nil {
		return err
	}
	if err := checkName(written.ID); err != nil {
		return fmt.Errorf("%s.id: %w", path, err)
	}
	if c.isID(written.ID) {
		return fmt.Errorf("%s.id: %q is used twice", path, written.ID)
	}
	path = "spec.resources[" + written.ID + "]"
	r := &resource{Node: &Node{ID: written.ID, Template: written.Template, Collection: len(written.ForEach) > 0}, path: path + ".template"}
	switch {
	case (written.Template == nil) == (written.ExternalRef == nil):
		return fmt.Errorf("%s: it needs exactly one of template and externalRef", path)
	case len(written.ForEach) > c.options.MaxDimensions:
		return fmt.Errorf("%s.forEach: it has more than %d dimensions, which is the plugin's maxCollectionDimensions", path, c.options.MaxDimensions)
	case written.ExternalRef != nil && r.Collection:
		return fmt.Errorf("%s.forEach: it cannot go with externalRef; use a selector", path)
	case written.ExternalRef != nil:
		var ref ExternalRef
		r.path = path + ".externalRef"
		if err := decode(r.path, written.ExternalRef, &ref); err != nil {
			return err
		}
		if (ref.Metadata.Name == "") == (ref.Metadata.Selector == nil) {
			return fmt.Errorf("%s.metadata: it needs exactly one of name and selector", r.path)
		}
		r.Template, r.External, r.Collection = written.ExternalRef, true, ref.Metadata.Selector != nil
	}
	c.resources = append(c.resources, r)
	if err := c.declare(r); err != nil {
		return fmt.Errorf("%s: %w", r.path, err)
	}
	if err := c.addClauses(path, r, written); err != nil {
		return err
	}
	return c.addDocument(use{path: r.path, place: inTemplate, resource: r, locals: r.iterators()}, r.Template)
}

func (c *compiler) declare(r *resource) (err error) {
	manifest := gjson.ParseBytes(r.Template)
	if err := checkTemplate(manifest); err != nil {
		return err
	}
	r.variable = abi.CELVariable{Name: r.ID, APIVersion: manifest.Get("apiVersion").Str, Kind: manifest.Get("kind").Str, List: r.Collection}
	r.kind, err = c.host.Kind(r.variable.APIVersion, r.variable.Kind)
	r.variable.Schema = r.kind.Schema
	c.variables = append(c.variables, r.variable)
	return err
}

func (c *compiler) addClauses(path string, r *resource, written resourceSpec) (err error) {
	r.IncludeWhen, err = c.addWhole(use{path: path + ".includeWhen", resource: r, wants: "boolean"}, written.IncludeWhen)
	if err != nil {
		return err
	}
	self := r.ID
	if r.Collection {
		self = Each
	}
	r.ReadyWhen, err = c.addWhole(use{path: path + ".readyWhen", place: inReadyWhen, resource: r, wants: "boolean", locals: []string{self}}, written.ReadyWhen)
	if err != nil {
		return err
	}
	var names, clauses []string
	for i, dimension := range written.ForEach {
		for name, clause := range dimension {
			if err := checkName(name); err != nil || len(dimension) > 1 || slices.Contains(names, name) {
				return fmt.Errorf("%s.forEach[%d]: it needs one name in lowerCamelCase that is not reserved or used twice", path, i)
			}
			names, clauses = append(names, name), append(clauses, clause)
		}
	}
	lists, err := c.addWhole(use{path: path + ".forEach", resource: r, wants: "array"}, clauses)
	for i, list := range lists {
		r.ForEach = append(r.ForEach, Dimension{Name: names[i], List: list})
	}
	return err
}

// addWhole takes texts that must each be one expression, and returns those.
func (c *compiler) addWhole(like use, clauses []string) (expressions []string, _ error) {
	for i, clause := range clauses {
		u := like
		u.path = fmt.Sprintf("%s[%d]", like.path, i)
		text, err := template.Parse(strings.TrimSpace(clause))
		if err == nil && !text.IsWhole() {
			err = errors.New("it must be one ${...} and nothing else")
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", u.path, err)
		}
		u.expression = text.Expressions[0]
		c.uses, expressions = append(c.uses, &u), append(expressions, u.expression)
	}
	return expressions, nil
}

func (c *compiler) addDocument(like use, document json.RawMessage) error {
	return template.Walk(like.path, gjson.ParseBytes(document), func(path string, text template.Text) {
		if text.HasUnclosed() {
			c.warn(path, "a ${ has no closing brace, so it is plain text")
		}
		for _, expression := range text.Expressions {
			u := like
			u.path, u.expression = path, expression
			if !text.IsWhole() {
				u.wants = "string"
			}
			c.uses = append(c.uses, &u)
		}
	})
}
