package hostcall

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/expression"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

func (p *Phase) celCheck(_ context.Context, request abi.CELRequest) (json.RawMessage, error) {
	return p.spendCEL(func(budget *int64) (any, error) { return expression.Check(request, budget) })
}

func (p *Phase) celEval(ctx context.Context, request abi.CELRequest) (json.RawMessage, error) {
	return p.spendCEL(func(budget *int64) (any, error) { return expression.Eval(ctx, request, budget) })
}

func (p *Phase) spendCEL(work func(budget *int64) (any, error)) (json.RawMessage, error) {
	limit := int64(p.plugin.Limits.CELCost)
	budget := limit - p.usage.celCost
	result, err := work(&budget)
	p.usage.celCost = limit - budget
	if errors.Is(err, expression.ErrOverBudget) {
		return nil, sandbox.OverLimit("celCost", strconv.FormatInt(limit, 10))
	}
	if err != nil {
		return nil, badRequest("%v", err)
	}
	return json.Marshal(result)
}
