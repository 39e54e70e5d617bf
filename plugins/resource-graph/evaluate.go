package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/graph"
	"github.com/stagehost/stagehost/plugins/resource-graph/internal/template"
	"github.com/stagehost/stagehost/sdk"
)

// results are by expression.
type results map[string]abi.CELValue

func newResults(expressions []string, values []abi.CELValue) results {
	found := results{}
	for i, value := range values {
		found[expressions[i]] = value
	}
	return found
}

// valueOf waits for what is missing, and stops at any other error. It gives nothing for omit().
func (r results) valueOf(expression string) (json.RawMessage, error) {
	switch result := r[expression]; {
	case result.Missing:
		return nil, sdk.Wait(reasonNotReady, "${%s}: %s", expression, result.Error)
	case result.Error != "":
		return nil, sdk.Stop(reasonUnresolved, "${%s}: %s", expression, result.Error)
	case result.Omitted:
		return nil, nil
	default:
		return result.Value, nil
	}
}

func expressionsIn(document gjson.Result) (expressions []string, _ error) {
	err := template.Walk("", document, func(_ string, text template.Text) { expressions = append(expressions, text.Expressions...) })
	return expressions, err
}

// evaluator has the values of an instance and its resources.
type evaluator struct {
	cel    sdk.CEL
	graph  *graph.Graph
	values map[string]json.RawMessage
	// asVersion01 is set for [annotationCompatible].
	asVersion01 bool
}

// eval mostly makes one host call.
func (e *evaluator) eval(expressions []string, locals []abi.CELVariable) (results, error) {
	expressions = slices.Compact(slices.Sorted(slices.Values(expressions)))
	isText := func(expression string) bool { return slices.Contains(e.graph.AsText, expression) }
	// A number from json.unmarshal is a double, so kro cannot add 1 to it. As an int it may work.
	usual, other := graph.KroValues, abi.CELOptions{Formats: true}
	if e.asVersion01 {
		usual, other = other, usual
	}
	mayNeedOther := func(expression string, result abi.CELValue) bool {
		return result.Error != "" && !result.Missing && strings.Contains(expression, "json.unmarshal")
	}
	found := results{}
	for _, try := range []struct {
		options abi.CELOptions
		picks   func(expression string) bool
	}{
		{abi.CELOptions{}, isText},
		{usual, func(expression string) bool { return !isText(expression) }},
		{other, func(expression string) bool {
			return !isText(expression) && mayNeedOther(expression, found[expression])
		}},
	} {
		picked := slices.DeleteFunc(slices.Clone(expressions), func(expression string) bool { return !try.picks(expression) })
		if len(picked) == 0 {
			continue
		}
		values, err := e.cel.With(try.options).Eval(picked, e.variablesOf(picked, locals)...)
		if err != nil {
			return nil, err
		}
		maps.Copy(found, newResults(picked, values))
	}
	e.hideSecrets(found)
	return found, nil
}

// variablesOf returns only those that the expressions use.
func (e *evaluator) variablesOf(expressions []string, locals []abi.CELVariable) (variables []abi.CELVariable) {
	for _, expression := range expressions {
		for _, name := range e.graph.Uses[expression] {
			isNamed := func(v abi.CELVariable) bool { return v.Name == name }
			if slices.ContainsFunc(variables, isNamed) {
				continue
			}
			if i := slices.IndexFunc(locals, isNamed); i >= 0 {
				variables = append(variables, locals[i])
			} else if value := e.values[name]; value != nil {
				variables = append(variables, abi.CELVariable{Name: name, Value: value, Schema: e.graph.Schemas[name]})
			}
		}
	}
	return variables
}

// hideSecrets withholds an error that may quote a Secret, since it goes into conditions and the log.
func (e *evaluator) hideSecrets(found results) {
	for expression, result := range found {
		if result.Error == "" || !e.graph.ReadsSecret(expression) {
			continue
		}
		key, isAbsent := strings.CutPrefix(result.Error, "no such key: ")
		if !isAbsent || !strings.Contains(expression, key) {
			result.Error = "it fails, and the cause is withheld since it may quote a Secret"
			found[expression] = result
		}
	}
}

// refuseBytes catches those whose type the definition's check could not know.
func (e *evaluator) refuseBytes(found results) {
	for expression, result := range found {
		if result.HasBytes && !slices.Contains(e.graph.GiveBytes, expression) {
			found[expression] = abi.CELValue{Error: "it would come out as base64; " + graph.BytesAdvice}
		}
	}
}

// evalOne also returns the schema that the value needs as a variable.
func (e *evaluator) evalOne(expression string, locals []abi.CELVariable) (value, schema gjson.Result, _ error) {
	found, err := e.eval([]string{expression}, locals)
	if err != nil {
		return value, schema, err
	}
	raw, err := found.valueOf(expression)
	return gjson.ParseBytes(raw), gjson.ParseBytes(found[expression].Schema), err
}

// holds takes an empty optional for false.
func (e *evaluator) holds(clause string, locals []abi.CELVariable) (bool, error) {
	value, _, err := e.evalOne(clause, locals)
	if err == nil && !value.IsBool() && value.Type != gjson.Null {
		err = sdk.Stop(reasonUnresolved, "${%s} is not true or false", clause)
	}
	return value.Type == gjson.True, err
}

// replacer evaluates all of a document's expressions, and returns what fills them in.
func (e *evaluator) replacer(document gjson.Result, locals []abi.CELVariable) (template.Replacer, error) {
	expressions, err := expressionsIn(document)
	if err != nil {
		return nil, err
	}
	found, err := e.eval(expressions, locals)
	e.refuseBytes(found)
	return func(_ string, text template.Text) (json.RawMessage, error) {
		value, err := text.Fill(found.valueOf)
		if outcome, _ := sdk.OutcomeOf(err); outcome == abi.OutcomeRetry { // the same values would fail again
			err = sdk.Stop(reasonUnresolved, "%w", err)
		}
		return value, err
	}, err
}

func (e *evaluator) render(path string, document json.RawMessage, locals []abi.CELVariable, omitNulls bool) (json.RawMessage, error) {
	parsed := gjson.ParseBytes(document)
	replace, err := e.replacer(parsed, locals)
	if err != nil {
		return nil, err
	}
	return template.Rewrite(path, parsed, func(path string, text template.Text) (json.RawMessage, error) {
		value, err := replace(path, text)
		if omitNulls && string(value) == "null" {
			value = nil
		}
		return value, err
	})
}

// project returns the status fields that can be resolved, and what went wrong with others.
func (e *evaluator) project() (fields map[string]json.RawMessage, failures []error) {
	var status json.RawMessage
	parsed := gjson.ParseBytes(e.graph.Status)
	replace, err := e.replacer(parsed, nil)
	if err == nil {
		status, err = template.RewriteSparse("status", parsed, func(path string, text template.Text) (json.RawMessage, error) {
			value, err := replace(path, text)
			if err != nil && !isWait(err) {
				failures = append(failures, fmt.Errorf("%s: %w", path, err))
			}
			return value, nil
		})
	}
	if err != nil {
		failures = append(failures, err)
	}
	fields = map[string]json.RawMessage{}
	for name, value := range gjson.ParseBytes(status).Map() {
		fields[name] = json.RawMessage(value.Raw)
	}
	return fields, failures
}
