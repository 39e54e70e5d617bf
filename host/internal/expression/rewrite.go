package expression

import (
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

const boundArgs = "@args"

var (
	// These only choose among their arguments.
	freeCalls = []string{
		operators.Conditional, operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot, operators.NotStrictlyFalse,
		operators.OptSelect, "or", "orValue", "hasValue", "value", "dyn",
	}
	// These look into their last argument, and only if it is a string.
	shallowCalls = []string{operators.Index, operators.OptIndex, "size"}
	// These can take as much as their first argument times another.
	productCalls = []string{"replace", "join", "matches", "find", "findAll", "indexOf", "lastIndexOf", "distinct"}
	// These make much from little.
	generatingCalls = []string{"lists.range", "random.seededString"}
)

type rewriter struct {
	ast.ExprFactory
	env    *cel.Env
	lastID int64
	// doubles is that of [abi.CELOptions].
	doubles bool
}

// metered makes an expression pay for each turn of a loop, and for each call before it is made.
func metered(env *cel.Env, parsed *ast.AST, doubles bool) *ast.AST {
	r := &rewriter{ast.NewExprFactory(), env, ast.MaxID(parsed), doubles}
	ast.PostOrderVisit(parsed.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() == ast.ComprehensionKind {
			r.rewriteLoop(e)
		} else if e.Kind() == ast.CallKind && !slices.Contains(freeCalls, e.AsCall().FunctionName()) {
			r.rewriteCall(e)
		}
	}))
	return ast.NewAST(r.charged(chargeDeep, 0, parsed.Expr()), parsed.SourceInfo())
}

func (r *rewriter) id() int64 {
	r.lastID++
	return r.lastID
}

func (r *rewriter) charged(charge string, fixed int, e ast.Expr) ast.Expr {
	if e.Kind() == ast.IdentKind && e.AsIdent() == r.AccuIdentName() {
		return e // what a loop has gathered was weighed as it went in
	}
	return r.NewCall(r.id(), charge, r.NewIdent(r.id(), meterName), r.NewLiteral(r.id(), types.Int(fixed)), e)
}

func (r *rewriter) rewriteLoop(e ast.Expr) {
	loop, nodes := e.AsComprehension(), 0
	ast.PostOrderVisit(loop.LoopStep(), ast.NewExprVisitor(func(ast.Expr) { nodes++ }))
	condition := r.charged(chargeShallow, 1+nodes/8, loop.LoopCondition())
	e.SetKindCase(r.NewComprehensionTwoVar(e.ID(), r.charged(chargeRange, 0, loop.IterRange()), loop.IterVar(), loop.IterVar2(), loop.AccuVar(),
		loop.AccuInit(), condition, loop.LoopStep(), loop.Result()))
}

func (r *rewriter) rewriteCall(e ast.Expr) {
	call := e.AsCall()
	name, args, isMember := call.FunctionName(), slices.Clone(call.Args()), call.IsMemberFunction()
	if target := call.Target(); isMember && target.Kind() == ast.IdentKind && r.env.HasFunction(target.AsIdent()+"."+name) {
		name, isMember = target.AsIdent()+"."+name, false
	} else if isMember {
		args = slices.Insert(args, 0, target)
	}
	if name == unmarshalName && r.doubles {
		name = unmarshalDoubles
	}
	callAgain := func() ast.Expr {
		if isMember {
			return r.NewMemberCall(r.id(), name, args[0], args[1:]...)
		}
		return r.NewCall(r.id(), name, args...)
	}
	switch last := len(args) - 1; {
	case last < 0:
	case slices.Contains(shallowCalls, name):
		if args[last].Kind() != ast.LiteralKind {
			args[last] = r.charged(chargeShallow, 0, args[last])
			e.SetKindCase(callAgain())
		}
	case slices.Contains(productCalls, name): // cel.bind(@args, @product([a, b]), @args[0].name(@args[1]))
		list := r.charged(chargeProduct, 0, r.NewList(r.id(), slices.Clone(args), nil))
		for i := range args {
			args[i] = r.NewCall(r.id(), operators.Index, r.NewIdent(r.id(), boundArgs), r.NewLiteral(r.id(), types.Int(i)))
		}
		e.SetKindCase(r.NewComprehension(e.ID(), r.NewList(r.id(), nil, nil), "#unused", boundArgs, list,
			r.NewLiteral(r.id(), types.False), r.NewIdent(r.id(), boundArgs), callAgain()))
	default:
		for i, arg := range args {
			args[i] = r.charged(chargeDeep, 0, arg)
		}
		e.SetKindCase(callAgain())
		if slices.Contains(generatingCalls, name) {
			e.SetKindCase(r.charged(chargeDeep, 0, callAgain()))
		}
	}
}
