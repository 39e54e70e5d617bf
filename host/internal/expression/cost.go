package expression

import (
	"encoding/json"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"
)

const (
	maxCost      = 1_000_000
	bytesPerCost = 4
	// maxGenerated bounds what a function makes from a number.
	maxGenerated = 100_000
)

// No expression can spell these names. Each function takes the meter, a fixed cost and a value, which it returns.
const (
	meterName     = "@meter"
	chargeDeep    = "@deep"
	chargeShallow = "@shallow"
	chargeProduct = "@product"
	// chargeRange returns a map as one that is walked in order.
	chargeRange = "@range"
)

// meter counts the cost of one evaluation. It is a CEL value only so that it can be an argument.
type meter struct {
	types.Null
	cost uint64
}

var meteredEnv = sync.OnceValues(func() (*cel.Env, error) {
	base, err := baseEnv()
	if err != nil {
		return nil, err
	}
	charge := func(name string, costOf func(ref.Val) uint64) cel.EnvOption {
		return function(name, cel.DynType, func(args ...ref.Val) ref.Val {
			m := args[0].(*meter)
			m.cost += uint64(args[1].(types.Int)) + costOf(args[2])
			if m.cost > maxCost {
				panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded}) // || would absorb an error
			}
			if fields, isMap := args[2].(traits.Mapper); isMap && name == chargeRange {
				return sortedMap{fields}
			}
			return args[2]
		}, cel.DynType, cel.IntType, cel.DynType)
	}
	return base.Extend(
		charge(chargeDeep, func(value ref.Val) uint64 { return weigh(value, maxCost) }),
		charge(chargeShallow, weighText),
		charge(chargeProduct, weighProduct),
		charge(chargeRange, weighSorting),
		function(unmarshalDoubles, cel.DynType, unmarshalWith(json.Unmarshal), cel.StringType),
	)
})

func weighSorting(value ref.Val) uint64 {
	if fields, isMap := value.(traits.Mapper); isMap {
		return uint64(fields.Size().(types.Int))
	}
	return 0
}

func weighText(value ref.Val) uint64 {
	text, _ := value.(types.String)
	return uint64(len(text) / bytesPerCost)
}

// weighProduct takes the arguments of a call as a list.
func weighProduct(list ref.Val) uint64 {
	args := list.(traits.Lister)
	first, factor := args.Get(types.IntZero), uint64(1)
	for i := types.IntOne; i < args.Size().(types.Int); i++ {
		factor = max(factor, weigh(args.Get(i), maxCost))
	}
	if list, isList := first.(traits.Lister); isList && args.Size() == types.IntOne {
		factor += uint64(min(list.Size().(types.Int), maxCost)) / 16 // each item may be compared with each other
	}
	return weigh(first, maxCost) * factor
}

// weigh counts all that a value holds, and gives up once that is more than the limit.
func weigh(value ref.Val, limit uint64) uint64 {
	weight := uint64(1)
	switch value := value.(type) {
	case types.String:
		weight += uint64(len(value) / bytesPerCost)
	case types.Bytes:
		weight += uint64(len(value) / bytesPerCost)
	case *types.Optional:
		if value.HasValue() {
			return weigh(value.GetValue(), limit)
		}
	case traits.Iterable:
		fields, isMap := value.(traits.Mapper)
		for each := value.Iterator(); weight <= limit && each.HasNext() == types.True; {
			item := each.Next()
			weight += weigh(item, limit-weight)
			if isMap && weight <= limit {
				weight += weigh(fields.Get(item), limit-weight)
			}
		}
	}
	return weight
}
