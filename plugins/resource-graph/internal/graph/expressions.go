package graph

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
)

// place is the part of a definition that an expression stands in, where that matters.
type place int

const (
	inClause place = iota
	inTemplate
	inReadyWhen
	inStatus
	inConditions
	inMapping
)

// use is an expression in its place.
type use struct {
	path, expression string
	place            place
	// wants is the type that it must have, if any.
	wants string
	// resource is nil for the status. locals are the names that it has besides the instance and the ids.
	resource *resource
	locals   []string

	checked abi.CELType
}

func (u *use) String() string { return u.path + ": ${" + u.expression + "}" }

func (u *use) hasItems() bool { return len(u.locals) > 0 && u.resource.Collection }

func (c *compiler) usesWhere(holds func(*use) bool) []*use {
	return slices.DeleteFunc(slices.Clone(c.uses), func(u *use) bool { return !holds(u) })
}

// checkExpressions fills in the dependencies, and what the graph knows of expressions.
func (c *compiler) checkExpressions() error {
	schemas, err := c.check(KroValues, c.usesWhere(func(u *use) bool { return !u.hasItems() }), c.variables)
	if err != nil {
		return err
	}
	for _, r := range c.resources {
		inner, err := c.check(KroValues, c.usesWhere(func(u *use) bool { return u.resource == r && u.hasItems() }), c.variablesIn(r))
		if err != nil {
			return err
		}
		for name, schema := range inner {
			if name == Each {
				schemas[r.ID] = fmt.Appendf(nil, `{"type":"array","items":%s}`, schema)
			} else if !slices.Contains(r.iterators(), name) {
				schemas[name] = schema
			}
		}
	}
	if err := c.checkLoosely(c.usesWhere(func(u *use) bool { return u.checked.Error != "" })); err != nil {
		return err
	}
	for _, u := range c.uses {
		if err := c.accept(u); err != nil {
			return fmt.Errorf("%s: %w", u, err)
		}
		c.result.Graph.Uses[u.expression] = u.checked.Variables
		for _, name := range u.checked.Variables {
			if name == Each {
				name = u.resource.ID
			}
			if schemas[name] != nil {
				c.result.Graph.Schemas[name] = schemas[name]
			}
		}
	}
	return nil
}

// check returns the schemas that evaluation needs, by variable.
func (c *compiler) check(options abi.CELOptions, uses []*use, variables []abi.CELVariable) (map[string]json.RawMessage, error) {
	schemas := map[string]json.RawMessage{}
	if len(uses) == 0 {
		return schemas, nil
	}
	expressions := make([]string, len(uses))
	for i, u := range uses {
		expressions[i] = u.expression
	}
	// A schema may be large, so only those go along that may be used.
	all := strings.Join(expressions, " ")
	variables = slices.DeleteFunc(slices.Clone(variables), func(v abi.CELVariable) bool { return !strings.Contains(all, v.Name) })
	checked, err := c.host.Check(options, expressions, variables...)
	for i, result := range checked.Results {
		uses[i].checked = result
	}
	if checked.Schemas != nil {
		schemas = checked.Schemas
	}
	return schemas, err
}

// variablesIn gives types to the iterators of a collection, and to [Each].
func (c *compiler) variablesIn(r *resource) []abi.CELVariable {
	variables := slices.Clone(c.variables)
	each := r.variable
	each.Name, each.List = Each, false
	variables[slices.IndexFunc(variables, named(Each))] = each
	for _, dimension := range r.ForEach {
		list := c.usesWhere(func(u *use) bool { return u.resource == r && u.wants == "array" && u.expression == dimension.List })[0]
		variables[slices.IndexFunc(variables, named(dimension.Name))].Schema = json.RawMessage(gjson.GetBytes(list.checked.Schema, "items").Raw)
	}
	return variables
}

// checkLoosely gives expressions that have failed another try, with iterators of any type and bytes as text. One that
// passes has been able to serve, and may go on.
func (c *compiler) checkLoosely(failed []*use) error {
	strict := make([]string, len(failed))
	for i, u := range failed {
		strict[i] = u.checked.Error
	}
	if _, err := c.check(abi.CELOptions{}, failed, c.variables); err != nil {
		return err
	}
	for i, u := range failed {
		switch {
		case u.checked.Error != "":
			u.checked.Error = strict[i]
		case strings.Contains(strict[i], "bytes"):
			c.noteBytes(u, strict[i])
		default:
			c.noteMistake(u.String(), "%s", strict[i])
		}
	}
	return nil
}

// BytesAdvice goes with any complaint about bytes.
const BytesAdvice = "a Secret's value is bytes; write string(...) for its text, or base64.encode(...)"

func (c *compiler) noteBytes(u *use, problem string) {
	c.noteMistake(u.String(), "%s; %s", problem, BytesAdvice)
	c.result.Graph.AsText = append(c.result.Graph.AsText, u.expression)
}

var specField = regexp.MustCompile(`(?:^|[^\w.'"])schema\.spec\.\??(\w+)`)

// checkEmptySpec is for a kind with no fields, of which the host's check assumes that it may have any.
func (c *compiler) checkEmptySpec(specSchema json.RawMessage) {
	if len(gjson.GetBytes(specSchema, "properties").Map()) > 0 {
		return
	}
	for _, u := range c.uses {
		if match := specField.FindStringSubmatch(u.expression); match != nil {
			c.noteMistake(u.String(), "undefined field '%s', since spec.schema.spec is empty", match[1])
		}
	}
}

var shellVariable = regexp.MustCompile(`^[A-Z_][A-Z0-9_]*($|[:#%])`)

func (c *compiler) accept(u *use) error {
	if problem := u.checked.Error; problem != "" {
		if shellVariable.MatchString(u.expression) {
			return fmt.Errorf(`%s; if it is meant for a shell, write ${"${%s}"}`, problem, u.expression)
		}
		return errors.New(problem)
	}
	if err := errors.Join(c.acceptType(u), u.checkFunctions()); err != nil {
		return err
	}
	for _, name := range u.checked.Variables {
		switch {
		case slices.Contains(u.locals, name):
		case u.place == inReadyWhen:
			return fmt.Errorf("it uses %s, and here only %s may be used", name, u.locals[0])
		case name != Instance && !c.isID(name):
			return fmt.Errorf("%s is not known here", name)
		case name != Instance && u.resource != nil && !slices.Contains(u.resource.Dependencies, name):
			u.resource.Dependencies = append(u.resource.Dependencies, name)
		}
	}
	return nil
}

func (c *compiler) acceptType(u *use) error {
	has := shape{gjson.ParseBytes(u.checked.Schema)}
	if has.isBytes() && (u.wants == "string" || u.place == inStatus) {
		c.noteBytes(u, "it would come out as base64")
		u.checked.Schema = stringSchema
	}
	if u.wants == "" || has.typeName() == "" || has.typeName() == u.wants {
		return nil
	}
	problem := fmt.Sprintf("it is of type %s, and here it must be of type %s", has.typeName(), u.wants)
	if u.wants == "string" {
		problem += ", since it is part of a longer text; use string(), or remove what is around it, such as the last newline of a YAML block"
	}
	if slices.ContainsFunc(u.checked.Variables, func(name string) bool { return u.hasItems() && slices.Contains(u.locals, name) }) {
		c.noteMistake(u.String(), "%s", problem) // with an iterator of any type, a number has become text
		return nil
	}
	return errors.New(problem)
}

func (u *use) checkFunctions() error {
	for _, name := range u.checked.Functions {
		switch {
		case name == "omit" && u.place != inTemplate && u.place != inMapping:
			return errors.New("omit() can only be used in a template")
		case name == "omit" && u.place == inTemplate && u.path == u.resource.path+".metadata.name":
			return errors.New("omit() cannot be used for a name")
		case strings.HasPrefix(name, "runtime.") && u.place != inConditions:
			return errors.New("runtime is only available in status.conditions")
		}
	}
	return nil
}
