package sdk

import (
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// CEL has the host check and evaluate expressions. What is wrong with one expression is in its result, not the error.
type CEL struct {
	host    bridge.Host
	options abi.CELOptions
}

// With returns a CEL that has other options.
func (c CEL) With(options abi.CELOptions) CEL { return CEL{c.host, options} }

// Check finds each expression's type, and the variables that it uses.
func (c CEL) Check(expressions []string, variables ...abi.CELVariable) (abi.CELChecked, error) {
	var checked abi.CELChecked
	result, err := askJSON(c.host, celCheckImport, c.request(expressions, variables))
	if err != nil {
		return checked, err
	}
	checked.Results = []abi.CELType{}
	for _, item := range result.Get("results").Array() {
		checked.Results = append(checked.Results, celTypeOf(item))
	}
	eachField(result.Get("schemas"), func(name, schema gjson.Result) {
		checked.Schemas = withEntry(checked.Schemas, name.Str, json.RawMessage(schema.Raw))
	})
	return checked, nil
}

func celTypeOf(item gjson.Result) (checked abi.CELType) {
	eachField(item, func(key, field gjson.Result) {
		switch key.Str {
		case "schema":
			checked.Schema = json.RawMessage(field.Raw)
		case "error":
			checked.Error = field.Str
		case "variables":
			checked.Variables = stringsOf(field)
		case "functions":
			checked.Functions = stringsOf(field)
		}
	})
	return checked
}

func stringsOf(list gjson.Result) (texts []string) {
	for _, item := range list.Array() {
		texts = append(texts, item.Str)
	}
	return texts
}

// Eval returns the value of each expression.
func (c CEL) Eval(expressions []string, variables ...abi.CELVariable) (values []abi.CELValue, err error) {
	result, err := askJSON(c.host, celEvalImport, c.request(expressions, variables))
	result.Get("results").ForEach(func(_, item gjson.Result) bool {
		values = append(values, celValueOf(item))
		return true
	})
	return values, err
}

func celValueOf(item gjson.Result) (value abi.CELValue) {
	eachField(item, func(key, field gjson.Result) {
		switch key.Str {
		case "value":
			value.Value = json.RawMessage(field.Raw)
		case "error":
			value.Error = field.Str
		case "missing":
			value.Missing = field.Bool()
		case "omitted":
			value.Omitted = field.Bool()
		case "hasBytes":
			value.HasBytes = field.Bool()
		case "schema":
			value.Schema = json.RawMessage(field.Raw)
		}
	})
	return value
}

// request takes values and schemas past encoding/json. Nothing in it can fail to encode.
func (c CEL) request(expressions []string, variables []abi.CELVariable) []byte {
	request, _ := appendJSON([]byte(`{"expressions":`), expressions)
	if c.options.Formats {
		request = append(request, `,"formats":true`...)
	}
	if c.options.Doubles {
		request = append(request, `,"doubles":true`...)
	}
	request = append(request, `,"variables":[`...)
	for i, variable := range variables {
		if i > 0 {
			request = append(request, ',')
		}
		schema, value := variable.Schema, variable.Value
		variable.Schema, variable.Value = nil, nil
		request, _ = appendJSON(request, variable)
		request = request[:len(request)-1]
		if len(schema) > 0 {
			request = append(append(request, `,"schema":`...), schema...)
		}
		if len(value) > 0 {
			request = append(append(request, `,"value":`...), value...)
		}
		request = append(request, '}')
	}
	return append(request, "]}"...)
}
