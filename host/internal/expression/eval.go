package expression

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types/ref"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/lru"

	"github.com/stagehost/stagehost/api/abi"
)

// programs are by [source]. They hold no variable's name or type, so all plugins can share them.
var programs = lru.New(1024)

type source struct {
	text    string
	doubles bool
}

// Eval evaluates each expression, and spends from the budget.
func Eval(ctx context.Context, request abi.CELRequest, budget *int64) (abi.CELEvaluated, error) {
	evaluated := abi.CELEvaluated{Results: []abi.CELValue{}}
	variables := map[string]any{}
	for _, variable := range request.Variables {
		s, err := schemaReader{request.Formats}.declared(abi.CELVariable{Name: variable.Name, Schema: variable.Schema})
		if err != nil {
			return evaluated, err
		}
		var value any
		if err := utiljson.Unmarshal(variable.Value, &value); err != nil {
			return evaluated, fmt.Errorf("the value of %s: %w", variable.Name, err)
		}
		variables[variable.Name], _ = s.convert(value)
	}
	for _, text := range request.Expressions {
		value, cost, err := evaluate(ctx, source{text, request.Doubles}, variables)
		*budget -= cost + int64(len(text))
		if *budget < 0 {
			return evaluated, ErrOverBudget
		}
		if ctx.Err() != nil {
			return evaluated, context.Cause(ctx)
		}
		evaluated.Results = append(evaluated.Results, resultOf(value, err, request.Formats))
	}
	return evaluated, nil
}

func resultOf(value ref.Val, err error, formats bool) (result abi.CELValue) {
	e := encoder{wholeSeconds: formats}
	if err == nil {
		result.Value, err = e.encode(value)
	}
	if err != nil {
		return abi.CELValue{Error: err.Error(), Missing: isMissing(err)}
	}
	result.Omitted = isOmitted(value)
	if formats {
		result.Schema, result.HasBytes = schemaOfValue(value), e.hasBytes
	}
	return result
}

func evaluate(ctx context.Context, from source, variables map[string]any) (_ ref.Val, cost int64, _ error) {
	program, err := programOf(from)
	if err != nil {
		return nil, checkCost, err
	}
	m := &meter{}
	variables[meterName] = m
	value, _, err := program.ContextEval(ctx, variables)
	if m.cost > maxCost {
		return nil, maxCost, fmt.Errorf("the expression costs more than the limit of %d", maxCost)
	}
	return value, int64(m.cost), err
}

func programOf(from source) (cel.Program, error) {
	if program, cached := programs.Get(from); cached {
		return program.(cel.Program), nil
	}
	env, err := meteredEnv()
	if err != nil {
		return nil, err
	}
	parsed, issues := env.Parse(from.text)
	if issues.Err() != nil {
		return nil, describe(issues)
	}
	program, err := env.PlanProgram(metered(env, parsed.NativeRep(), from.doubles), cel.InterruptCheckFrequency(100))
	if err == nil {
		programs.Add(from, program)
	}
	return program, err
}

// isMissing goes by the text, since cel-go has no type for these errors.
func isMissing(err error) bool {
	return slices.ContainsFunc([]string{"no such key", "no such attribute", "index out of bounds"}, func(prefix string) bool {
		return strings.HasPrefix(err.Error(), prefix)
	})
}
