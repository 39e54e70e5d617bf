package expression

import (
	"crypto/md5"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"hash/fnv"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

func function(name string, result *cel.Type, run func(args ...ref.Val) ref.Val, params ...*cel.Type) cel.EnvOption {
	return cel.Function(name, cel.Overload(name+"_overload", params, result, cel.FunctionBinding(run)))
}

// functions give the same results as kro's of the same names, so that what was derived with those stays as it is.
func functions() []cel.EnvOption {
	item := cel.TypeParamType("T")
	list, fields := cel.ListType(item), cel.MapType(cel.TypeParamType("K"), item)
	return append(conditionFunctions(),
		hashFunction("hash.fnv64a", func() hash.Hash { return fnv.New64a() }), hashFunction("hash.sha256", sha256.New), hashFunction("hash.md5", md5.New),
		function("json.marshal", cel.StringType, marshal, cel.DynType),
		function("json.encode", cel.StringType, marshal, cel.DynType), // cel-go's own spaces its output differently in each build
		function(unmarshalName, cel.DynType, unmarshalWith(utiljson.Unmarshal), cel.StringType),
		function("random.seededString", cel.StringType, seededString, cel.IntType, cel.StringType),
		function("random.seededInt", cel.IntType, seededInt, cel.IntType, cel.IntType, cel.StringType),
		function("lists.setAtIndex", list, splice(1), list, cel.IntType, item),
		function("lists.insertAtIndex", list, splice(0), list, cel.IntType, item),
		function("lists.removeAtIndex", list, splice(1), list, cel.IntType),
		cel.Function("merge", cel.MemberOverload("map_merge", []*cel.Type{fields, fields}, fields, cel.FunctionBinding(merge))),
		cel.Function("deepMerge", cel.MemberOverload("deep_merge", []*cel.Type{cel.DynType, cel.DynType}, cel.DynType, cel.BinaryBinding(deepMerge))),
		function("omit", cel.DynType, func(...ref.Val) ref.Val { return omitted{} }),
		// A Secret's value that has been decoded already stays as it is.
		function(base64Decode, cel.BytesType, func(args ...ref.Val) ref.Val { return args[0] }, cel.BytesType),
	)
}

const (
	base64Decode  = "base64.decode"
	unmarshalName = "json.unmarshal"
	// unmarshalDoubles takes its place under [abi.CELOptions.Doubles]. No expression can spell it.
	unmarshalDoubles = "@unmarshal"
)

// omitted is left out of the map or list that holds it.
type omitted struct{ types.Null }

func isOmitted(value ref.Val) bool {
	if optional, isOptional := value.(*types.Optional); isOptional && optional.HasValue() {
		value = optional.GetValue()
	}
	_, is := value.(omitted)
	return is
}

func hashFunction(name string, begin func() hash.Hash) cel.EnvOption {
	return function(name, cel.BytesType, func(args ...ref.Val) ref.Val {
		h := begin()
		h.Write([]byte(args[0].(types.String)))
		return types.Bytes(h.Sum(nil))
	}, cel.StringType)
}

func marshal(args ...ref.Val) ref.Val {
	text, err := (&encoder{}).encode(args[0])
	if err != nil {
		return types.NewErr("json.marshal: %v", err)
	}
	return types.String(text)
}

func unmarshalWith(decode func([]byte, any) error) func(args ...ref.Val) ref.Val {
	return func(args ...ref.Val) ref.Val {
		var value any
		if err := decode([]byte(args[0].(types.String)), &value); err != nil {
			return types.NewErr("json.unmarshal: %v", err)
		}
		return types.DefaultTypeAdapter.NativeToValue(value)
	}
}

func seededString(args ...ref.Val) ref.Val {
	const alphabet = "0123456789abcdefghijklmnopqrstuvwxyz"
	length, sum := args[0].(types.Int), sha256.Sum256([]byte(args[1].(types.String)))
	if length < 1 || length > maxGenerated {
		return types.NewErr("random.seededString: the length is %d, not 1 to %d", length, maxGenerated)
	}
	text := make([]byte, length)
	for i := range text {
		text[i] = alphabet[binary.BigEndian.Uint32(sum[4*i%len(sum):])%uint32(len(alphabet))]
	}
	return types.String(text)
}

func seededInt(args ...ref.Val) ref.Val {
	low, high, sum := args[0].(types.Int), args[1].(types.Int), sha256.Sum256([]byte(args[2].(types.String)))
	if low >= high {
		return types.NewErr("random.seededInt: the minimum %d is not below the maximum %d", low, high)
	}
	return low + types.Int(binary.BigEndian.Uint64(sum[:])%uint64(high-low))
}

// splice takes a list, an index, and what goes there in place of a number of items.
func splice(removed int) func(args ...ref.Val) ref.Val {
	return func(args ...ref.Val) ref.Val {
		var items []ref.Val
		for each := args[0].(traits.Lister).Iterator(); each.HasNext() == types.True; {
			items = append(items, each.Next())
		}
		at := int(args[1].(types.Int))
		if at < 0 || at > len(items)-removed {
			return types.NewErr("index %d is outside a list of %d", at, len(items))
		}
		return types.NewRefValList(types.DefaultTypeAdapter, slices.Replace(items, at, at+removed, args[2:]...))
	}
}

func merge(args ...ref.Val) ref.Val {
	merged := map[ref.Val]ref.Val{}
	for _, arg := range args {
		fields := arg.(traits.Mapper)
		for keys := fields.Iterator(); keys.HasNext() == types.True; {
			key := keys.Next()
			merged[key] = fields.Get(key)
		}
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, merged)
}

// deepMerge merges the maps within two maps too. Any other value of the second takes the place of the first's.
func deepMerge(first, second ref.Val) ref.Val {
	under, isFirstMap := first.(traits.Mapper)
	over, isSecondMap := second.(traits.Mapper)
	if !isFirstMap || !isSecondMap {
		return types.NewErr("no such overload: deepMerge takes two maps, and has a %s and a %s", first.Type().TypeName(), second.Type().TypeName())
	}
	both := map[ref.Val]ref.Val{}
	for keys := over.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		old, _ := under.Find(key)
		_, wasMap := old.(traits.Mapper)
		if _, isMap := over.Get(key).(traits.Mapper); wasMap && isMap {
			both[key] = deepMerge(old, over.Get(key))
		}
	}
	return merge(under, over, types.NewRefValMap(types.DefaultTypeAdapter, both))
}
