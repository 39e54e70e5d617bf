package graph

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/stagehost/stagehost/plugins/resource-graph/internal/template"
)

const statusPath = "spec.schema.status"

var (
	stringSchema = json.RawMessage(`{"type":"string"}`)
	anySchema    = json.RawMessage(`{"x-kubernetes-preserve-unknown-fields":true}`)

	// ownStatus has the schemas of the status fields that every instance has. A definition may give its own observedGeneration.
	ownStatus = map[string]json.RawMessage{
		"state": stringSchema, "observedGeneration": json.RawMessage(`{"type":"integer"}`),
		"conditions": json.RawMessage(`{"type":"array","items":{"type":"object","properties":{"type":{"type":"string"},"status":{"type":"string"},` +
			`"reason":{"type":"string"},"message":{"type":"string"},"lastTransitionTime":{"type":"string"},"observedGeneration":{"type":"integer"}}}}`),
	}
)

// BuiltInConditions are the types that an instance has unless its definition gives its own.
var BuiltInConditions = []string{"InstanceManaged", "GraphResolved", "ResourcesReady", "Ready"}

// addStatus drops a state, as kro does, and takes the conditions apart from the fields.
func (c *compiler) addStatus() (err error) {
	status := c.kind.Status
	if gjson.GetBytes(status, "state").Exists() {
		c.warn(statusPath+".state", "it is not projected, since an instance has a state of its own; give it another name")
		status, _ = sjson.DeleteBytes(status, "state") // the path is valid
	}
	if conditions := gjson.GetBytes(status, "conditions"); conditions.Exists() {
		var clauses []string
		if json.Unmarshal([]byte(conditions.Raw), &clauses) != nil {
			return fmt.Errorf("%s.conditions: it must be a list of ${runtime.newCondition({type: ..., status: ...})}", statusPath)
		}
		c.result.Graph.Conditions, err = c.addWhole(use{path: statusPath + ".conditions", place: inConditions}, clauses)
		if err != nil {
			return err
		}
		status, _ = sjson.DeleteBytes(status, "conditions")
	}
	c.result.Graph.Status = status
	return c.addDocument(use{path: statusPath, place: inStatus}, status)
}

var (
	literalType   = regexp.MustCompile(`[{,]\s*type\s*:\s*['"]([^'"]*)['"]\s*[,}]`)
	literalLookup = regexp.MustCompile(`runtime\.condition\(\s*schema\s*,\s*['"]([^'"]*)['"]\s*\)`)
)

func (c *compiler) checkConditions() error {
	declaredBy := map[string]*use{}
	for _, u := range c.usesWhere(func(u *use) bool { return u.place == inConditions }) {
		has := shape{gjson.ParseBytes(u.checked.Schema)}
		if has.typeName() == "array" {
			has = has.items()
		}
		callsRuntime := slices.ContainsFunc(u.checked.Functions, func(name string) bool { return strings.HasPrefix(name, "runtime.") })
		if !callsRuntime || has.typeName() != "" && has.typeName() != "object" {
			return fmt.Errorf("%s: it must give runtime.newCondition(...), or a list of those", u)
		}
		for _, match := range literalType.FindAllStringSubmatch(u.expression, -1) {
			if other := declaredBy[match[1]]; other != nil && other != u {
				return fmt.Errorf("%s: condition %s is declared by %s too", u, match[1], other.path)
			}
			declaredBy[match[1]] = u
		}
		for _, match := range literalLookup.FindAllStringSubmatch(u.expression, -1) {
			if !slices.Contains(BuiltInConditions, match[1]) {
				return fmt.Errorf("%s: of the instance's conditions only %s can be read", u, strings.Join(BuiltInConditions, ", "))
			}
		}
	}
	return nil
}

func objectSchema(properties map[string]json.RawMessage) json.RawMessage {
	encoded, _ := json.Marshal(properties) // each is valid
	return fmt.Appendf(nil, `{"type":"object","properties":%s}`, encoded)
}

func (c *compiler) statusSchema() (json.RawMessage, error) {
	if err := c.checkConditions(); err != nil {
		return nil, err
	}
	types := map[string]json.RawMessage{}
	for _, u := range c.usesWhere(func(u *use) bool { return u.place == inStatus }) {
		types[u.expression] = u.checked.Schema
	}
	own, err := inferFields(statusPath, gjson.ParseBytes(c.result.Graph.Status), types)
	properties := maps.Clone(ownStatus)
	maps.Copy(properties, own)
	return objectSchema(properties), err
}

func inferFields(path string, fields gjson.Result, types map[string]json.RawMessage) (properties map[string]json.RawMessage, err error) {
	properties = map[string]json.RawMessage{}
	if fields.IsObject() {
		fields.ForEach(func(name, value gjson.Result) bool {
			properties[name.Str], err = infer(path+"."+name.Str, value, types)
			return err == nil
		})
	}
	return properties, err
}

func infer(path string, value gjson.Result, types map[string]json.RawMessage) (json.RawMessage, error) {
	if value.IsObject() {
		properties, err := inferFields(path, value, types)
		return objectSchema(properties), err
	}
	if value.IsArray() {
		items := anySchema
		for i, item := range value.Array() {
			schema, err := infer(fmt.Sprintf("%s[%d]", path, i), item, types)
			if err != nil {
				return nil, err
			}
			if i == 0 {
				items = schema
			} else if !bytes.Equal(items, schema) {
				items = anySchema
			}
		}
		return fmt.Appendf(nil, `{"type":"array","items":%s}`, items), nil
	}
	switch text, _ := template.Parse(value.Str); { // it has been parsed before
	case len(text.Expressions) == 0:
		return nil, fmt.Errorf("%s: a status field must hold an expression", path)
	case text.IsWhole():
		return types[text.Expressions[0]], nil
	}
	return stringSchema, nil
}
