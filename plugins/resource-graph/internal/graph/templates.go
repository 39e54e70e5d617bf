package graph

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/template"
)

const externalRefSchema = `{"type":"object","properties":{"apiVersion":{},"kind":{},"metadata":{"type":"object","properties":{
	"name":{"type":"string"},"namespace":{"type":"string"},"selector":{"type":"object","properties":{
		"matchLabels":{"type":"object","additionalProperties":{"type":"string"}},
		"matchExpressions":{"type":"array","items":{"type":"object","properties":{
			"key":{"type":"string"},"operator":{"type":"string"},"values":{"type":"array","items":{"type":"string"}}}}}}}}}}}`

// checkTemplates notes what the API server would refuse of a resource, whatever the instance.
func (c *compiler) checkTemplates() error {
	// The type of an id is the schema of its kind.
	var ids []*use
	var variables []abi.CELVariable
	for _, r := range c.resources {
		if !r.External {
			variable := r.variable
			variable.List, variable.Outline = false, r.Template
			ids, variables = append(ids, &use{expression: r.ID, resource: r}), append(variables, variable)
		}
	}
	if _, err := c.check(KroValues, ids, variables); err != nil {
		return err
	}
	for _, r := range c.resources {
		wanted := shape{gjson.Parse(externalRefSchema)}
		if i := slices.IndexFunc(ids, func(u *use) bool { return u.resource == r }); i >= 0 {
			wanted = shape{gjson.ParseBytes(ids[i].checked.Schema)}
		}
		c.checkValue(r.path, gjson.ParseBytes(r.Template), wanted)
		c.checkMetadata(r)
	}
	return nil
}

// checkValue goes by the paths of package template.
func (c *compiler) checkValue(path string, value gjson.Result, wanted shape) {
	if text, _ := template.Parse(value.Str); text.IsWhole() { // it has been parsed before
		c.checkResult(c.usesWhere(func(u *use) bool { return u.path == path && u.expression == text.Expressions[0] })[0], wanted)
		return
	}
	if problem := misfit(shapeOfLiteral(value), wanted); problem != "" {
		c.noteMistake(path, "it %s", problem)
		return
	}
	switch {
	case value.IsArray():
		items := wanted.items()
		value.ForEach(func(index, item gjson.Result) bool {
			c.checkValue(path+"["+index.String()+"]", item, items)
			return true
		})
	case value.IsObject():
		object, isAnything := wanted.object(), wanted.typeName() == ""
		value.ForEach(func(name, inner gjson.Result) bool {
			field, isAllowed := object.field(name.Str)
			if !isAllowed && !isAnything {
				c.noteMistake(path+"."+name.Str, "there is no such field")
			}
			c.checkValue(path+"."+name.Str, inner, field)
			return true
		})
	}
}

func (c *compiler) checkResult(u *use, wanted shape) {
	switch problem := misfit(shape{gjson.ParseBytes(u.checked.Schema)}, wanted); {
	case strings.HasSuffix(problem, isBytes):
		c.noteBytes(u, "it "+problem)
	case problem != "":
		c.noteMistake(u.String(), "it %s", problem)
	case wanted.hasBytes():
		c.result.Graph.GiveBytes = append(c.result.Graph.GiveBytes, u.expression)
	}
}

func (c *compiler) checkMetadata(r *resource) {
	metadata, path := gjson.GetBytes(r.Template, "metadata"), r.path+".metadata"
	if !metadata.IsObject() {
		return
	}
	switch namespace := metadata.Get("namespace"); {
	case r.kind.IsClusterScoped && namespace.Exists():
		c.noteMistake(path+".namespace", "a %s is cluster-scoped, and has none", r.variable.Kind)
	case r.kind.IsNamespaced && c.kind.Scope == "Cluster" && strings.TrimSpace(namespace.Str) == "" && (!r.External || !r.Collection):
		c.noteMistake(path+".namespace", "it must be set, since a %s is namespaced and the instance is not", r.variable.Kind)
	}
	for _, field := range []string{"labels", "annotations"} {
		metadata.Get(field).ForEach(func(key, _ gjson.Result) bool {
			if strings.HasPrefix(strings.TrimPrefix(key.Str, "internal."), "kro.run/") {
				c.noteMistake(path+"."+field+"."+key.Str, "keys that begin with kro.run/ or internal.kro.run/ are reserved")
			}
			return true
		})
	}
	for _, name := range r.iterators() {
		tellsApart := func(u *use) bool {
			inName := u.path == path+".name" || u.path == path+".namespace" && !r.kind.IsClusterScoped
			return inName && slices.Contains(u.checked.Variables, name)
		}
		if !slices.ContainsFunc(c.uses, tellsApart) {
			c.noteMistake(path+".name", "neither it nor the namespace uses iterator %s, so two items would make the same object", name)
		}
	}
	if selector := metadata.Get("selector"); r.External && selector.IsObject() && !strings.Contains(selector.Raw, "${") {
		if _, err := ParseSelector([]byte(selector.Raw)); err != nil {
			c.noteMistake(path+".selector", "%v", err)
		}
	}
}
