package sdk

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
)

// Invalid is [Stop] for one field, such as "spec.ports[0].name". Report several with errors.Join.
func Invalid(field, format string, args ...any) error {
	return Stop("Invalid", "%w", &fieldError{Field: field, Message: fmt.Sprintf(format, args...)})
}

type fieldError abi.FieldError

func (e *fieldError) Error() string { return e.Field + ": " + e.Message }

// fieldsOf returns what [Invalid] has put in an error. They are all of it unless something else was joined to them.
func fieldsOf(err error) (fields []abi.FieldError, areAll bool) {
	switch err := err.(type) { //nolint:errorlint // it walks the whole tree
	case *fieldError:
		return []abi.FieldError{abi.FieldError(*err)}, true
	case interface{ Unwrap() error }:
		return fieldsOf(err.Unwrap())
	case interface{ Unwrap() []error }:
		areAll = true
		for _, part := range err.Unwrap() {
			more, partIsAll := fieldsOf(part)
			fields, areAll = append(fields, more...), areAll && partIsAll
		}
	}
	return fields, areAll
}

// On returns a validate phase that runs on other operations than CREATE and UPDATE, such as abi.OnUpdate|abi.OnDelete.
func (p Phase[P]) On(operations abi.Operations) Phase[P] {
	p.operations = operations
	return p
}

// Optional returns a mutate or validate phase that the plugin can serve without, where the API server cannot reach the host or
// the verb is not granted.
func (p Phase[P]) Optional() Phase[P] {
	p.optional = true
	return p
}

// IgnoringFailure returns a mutate or validate phase that lets a request through if it fails or crashes. [Stop] still refuses.
func (p Phase[P]) IgnoringFailure() Phase[P] {
	p.onFailure = abi.FailurePolicyIgnore
	return p
}

// AsValidation returns a preflight phase as one for the validate stage. [Wait] lets the object be stored, since what it waits
// for may come later. So does a [Stop] that the stored object gets too, with a warning, so that an object from before the
// rule can still be changed.
func (p Phase[P]) AsValidation() Phase[P] {
	check := p.Run
	p.memoize = nil
	p.Run = func(ctx context.Context, g *Group[P]) error {
		err := check(ctx, g)
		outcome, _ := OutcomeOf(err)
		if outcome == abi.OutcomeWait {
			return nil
		}
		if outcome != abi.OutcomeStop || g.Request.Operation != abi.OperationUpdate {
			return err
		}
		before := *g
		if old, oldErr := g.Old(); oldErr == nil {
			before.Object = old
			if already := check(ctx, &before); already != nil && addsNothingTo(already, err) {
				g.warnings = append(g.warnings, err.Error())
				return nil
			}
		}
		return err
	}
	return p
}

// addsNothingTo reports whether an error has no fault that an earlier one lacks.
func addsNothingTo(earlier, err error) bool {
	known, _ := fieldsOf(earlier)
	fields, areAll := fieldsOf(err)
	isNew := func(field abi.FieldError) bool { return !slices.Contains(known, field) }
	return earlier.Error() == err.Error() || areAll && !slices.ContainsFunc(fields, isNew)
}

// Old returns the stored object on UPDATE and DELETE, and otherwise the zero value.
func (g *Group[P]) Old() (old P, err error) {
	err = decodeObject(g.call.request.Get("oldObject"), &old)
	return old, err
}

// review runs a phase for the API server.
func (g *Group[P]) review(ctx context.Context, phase Phase[P], s *shape) abi.RunOutput {
	changed, err := g.runReview(ctx, phase, s)
	out := outputOf(err)
	out.Warnings = g.warnings
	out.SetLabels, out.SetAnnotations = g.labels, g.annotations // the host says that mutate cannot use them
	switch {
	case changed == "" || changed == g.call.object.Raw:
	case g.call.stage == string(abi.StageConvert):
		out.Object = json.RawMessage(changed)
	default:
		out.Patch = jsonPatch(g.call.object, gjson.Parse(changed))
	}
	return out
}

func warmReview[P any](stage abi.Stage, s *shape) {
	request := gjson.Parse(`{"userInfo":{"username":"a","groups":["a"],"extra":{"a":["b"]}}}`)
	g := Group[P]{call: &call{stage: string(stage), object: gjson.Parse(sampleObject), request: request}}
	out := g.review(context.Background(), Named("", func(context.Context, *Group[P]) error { return nil }), s)
	out.Patch = jsonPatch(g.call.object, gjson.Parse(`{"/":0}`))
	_, _ = json.Marshal(out)
}

func outputOf(err error) (out abi.RunOutput) {
	if err == nil {
		return out
	}
	out.Outcome, out.Reason = OutcomeOf(err)
	out.Message = err.Error()
	if fields, areAll := fieldsOf(err); areAll { // kubectl shows the fields in place of the message
		out.Fields = fields
	}
	return out
}

// runReview returns the object as the phase leaves it, unless its stage changes none.
func (g *Group[P]) runReview(ctx context.Context, phase Phase[P], s *shape) (changed string, err error) {
	if err := g.decodeRequest(); err != nil {
		return "", err
	}
	if err := decodeObject(g.call.object, &g.Object); err != nil {
		return "", err
	}
	if g.call.stage == string(abi.StageValidate) {
		return "", phase.Run(ctx, g)
	}
	before, err := json.Marshal(g.Object)
	if err != nil {
		return "", fmt.Errorf("encoding the object: %w", err)
	}
	outcome := phase.Run(ctx, g)
	after, err := json.Marshal(g.Object)
	if err != nil {
		return "", fmt.Errorf("encoding the object: %w", err)
	}
	return s.merged(g.call.object, gjson.ParseBytes(before), gjson.ParseBytes(after)), outcome
}

func (g *Group[P]) decodeRequest() (err error) {
	g.call.request.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "operation":
			g.Request.Operation = abi.Operation(value.Str)
		case "oldObject":
			g.Request.OldObject = json.RawMessage(value.Raw)
		case "userInfo":
			err = decode(value, &g.Request.UserInfo)
		case "dryRun":
			g.Request.DryRun = value.Bool()
		case "apiVersion":
			g.Request.APIVersion = value.Str
		}
		return err == nil
	})
	return err
}
