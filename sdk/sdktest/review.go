package sdktest

import (
	"cmp"
	"encoding/json"
	"reflect"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/tidwall/gjson"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/sdk/internal/bridge"
)

func isReview(stage abi.Stage) bool {
	return stage == abi.StageMutate || stage == abi.StageValidate || stage == abi.StageConvert
}

// Convert has the provider convert an object to an apiVersion, and decodes that into a value.
func (h *Host) Convert(object any, apiVersion string, into any) Result {
	h.t.Helper()
	result, output := h.ask(abi.StageConvert, "convert", h.encode(object), abi.Request{APIVersion: apiVersion})
	h.decode(output.Object, into)
	return result
}

// review does not put the object in the cluster, since it is not stored yet.
func (h *Host) review(stage abi.Stage, phase string, object any) Result {
	h.t.Helper()
	encoded, request := h.encode(object), h.Request
	if h.OldObject != nil {
		request.OldObject = h.encode(h.OldObject)
		request.Operation = cmp.Or(request.Operation, abi.OperationUpdate)
	}
	if stage != abi.StageConvert {
		request.Operation = cmp.Or(request.Operation, abi.OperationCreate)
	}
	result, output := h.ask(stage, phase, encoded, request)
	changed := output.Object
	if output.Patch != nil {
		patch, err := jsonpatch.DecodePatch(output.Patch)
		if err == nil {
			changed, err = patch.Apply(encoded)
		}
		if err != nil {
			h.t.Fatal(err)
		}
	}
	if changed != nil && (result.Outcome == abi.OutcomeContinue || result.Outcome == abi.OutcomeSkip) {
		reflect.ValueOf(object).Elem().SetZero() // or a field that was removed would stay
		h.decode(changed, object)
	}
	return result
}

func (h *Host) ask(stage abi.Stage, phase string, object json.RawMessage, request abi.Request) (result Result, output abi.RunOutput) {
	h.t.Helper()
	// The object may have no name yet.
	run := &phaseRun{Host: h, stage: stage, self: abi.ObjectRef{Namespace: gjson.GetBytes(object, "metadata.namespace").Str}}
	input := abi.RunInput{Provider: h.Provider, Stage: stage, Phase: phase, Object: object, Config: h.encode(h.Config), Request: &request}
	raw, err := bridge.Run(h.t.Context(), run, h.encode(input))
	if err != nil {
		h.t.Fatal(err)
	}
	h.decode(raw, &output)
	return Result{
		Outcome: cmp.Or(output.Outcome, abi.OutcomeContinue), Reason: output.Reason, Message: output.Message,
		Warnings: output.Warnings, Fields: output.Fields,
	}, output
}
