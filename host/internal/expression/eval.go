package expression

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/utils/lru"

	"github.com/stagehost/stagehost/api/abi"
)

// programs are by text. They hold no variable's name or type, so all plugins can share them.
var programs = lru.New(1024)

// Eval evaluates each expression, and spends from the budget.
func Eval(ctx context.Context, request abi.CELRequest, budget *int64) (abi.CELEvaluated, error) {
	evaluated := abi.CELEvaluated{Results: []abi.CELValue{}}
	variables := map[string]any{}
	for _, variable := range request.Variables {
		s, err := declared(abi.CELVariable{Name: variable.Name, Schema: variable.Schema})
		if err != nil {
			return evaluated, err
		}
		var value any
		if err := utiljson.Unmarshal(variable.Value, &value); err != nil {
			return evaluated, fmt.Errorf("the value of %s: %w", variable.Name, err)
		}
		variables[variable.Name] = s.convert(value)
	}
	for _, text := range request.Expressions {
		value, cost, err := evaluate(ctx, text, variables)
		*budget -= cost + int64(len(text))
		if *budget < 0 {
			return evaluated, ErrOverBudget
		}
		if ctx.Err() != nil {
			return evaluated, context.Cause(ctx)
		}
		result := abi.CELValue{Value: value}
		if err != nil {
			result = abi.CELValue{Error: err.Error(), Missing: isMissing(err)}
		}
		evaluated.Results = append(evaluated.Results, result)
	}
	return evaluated, nil
}

func evaluate(ctx context.Context, text string, variables map[string]any) (_ json.RawMessage, cost int64, _ error) {
	program, err := programOf(text)
	if err != nil {
		return nil, checkCost, err
	}
	m := &meter{}
	variables[meterName] = m
	value, _, err := program.ContextEval(ctx, variables)
	cost = int64(m.cost)
	if m.cost > maxCost {
		return nil, maxCost, fmt.Errorf("the expression costs more than the limit of %d", maxCost)
	}
	if err != nil {
		return nil, cost, err
	}
	encoded, err := encode(value)
	return encoded, cost, err
}

func programOf(text string) (cel.Program, error) {
	if program, cached := programs.Get(text); cached {
		return program.(cel.Program), nil
	}
	env, err := meteredEnv()
	if err != nil {
		return nil, err
	}
	parsed, issues := env.Parse(text)
	if issues.Err() != nil {
		return nil, describe(issues)
	}
	program, err := env.PlanProgram(metered(env, parsed.NativeRep()), cel.InterruptCheckFrequency(100))
	if err == nil {
		programs.Add(text, program)
	}
	return program, err
}

// isMissing goes by the text, since cel-go has no type for these errors.
func isMissing(err error) bool {
	return slices.ContainsFunc([]string{"no such key", "no such attribute", "index out of bounds"}, func(prefix string) bool {
		return strings.HasPrefix(err.Error(), prefix)
	})
}
