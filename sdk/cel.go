package sdk

import (
	"encoding/json"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

// CEL has the host check and evaluate expressions. What is wrong with one expression is in its result, not the error.
type CEL struct{ host bridge.Host }

// Check finds each expression's type, and the variables that it uses.
func (c CEL) Check(expressions []string, variables ...abi.CELVariable) (abi.CELChecked, error) {
	var checked abi.CELChecked
	result, err := askJSON(c.host, celCheckImport, celRequest(expressions, variables))
	if err != nil {
		return checked, err
	}
	return checked, decode(result, &checked)
}

// Eval returns the value of each expression.
func (c CEL) Eval(expressions []string, variables ...abi.CELVariable) (values []abi.CELValue, err error) {
	result, err := askJSON(c.host, celEvalImport, celRequest(expressions, variables))
	result.Get("results").ForEach(func(_, item gjson.Result) bool {
		values = append(values, abi.CELValue{Value: json.RawMessage(item.Get("value").Raw), Error: item.Get("error").Str, Missing: item.Get("missing").Bool()})
		return true
	})
	return values, err
}

// celRequest takes values and schemas past encoding/json. Nothing in it can fail to encode.
func celRequest(expressions []string, variables []abi.CELVariable) []byte {
	request, _ := appendJSON([]byte(`{"expressions":`), expressions)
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
