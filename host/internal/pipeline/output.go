package pipeline

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/tidwall/gjson"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stagehost/stagehost/api/abi"
)

// Output is a phase's output, checked.
type Output struct {
	Outcome         abi.Outcome
	Reason, Message string
	// Review is set by [ParseReviewOutput].
	Review ReviewOutput

	patch               map[string]any
	conditions          []abi.Condition
	removed             []string
	omitHostStatus      bool
	labels, annotations map[string]string
	// plugin is set once the output is part of a [Status].
	plugin string
}

// ParseOutput reads what stagehost_run returned.
func ParseOutput(data []byte) (Output, error) {
	// The fields of reviews are left out, since in a pass they may hold anything.
	var raw struct {
		Outcome                   abi.Outcome
		Reason, Message           string
		Status                    json.RawMessage
		Conditions                []abi.Condition
		RemoveConditions          []string
		OmitHostStatus            bool
		SetLabels, SetAnnotations map[string]string
	}
	if len(bytes.TrimSpace(data)) > 0 {
		if err := json.Unmarshal(data, &raw); err != nil {
			return Output{}, fmt.Errorf("it is not the JSON of docs/abi.md: %w", err)
		}
	}
	out := Output{Outcome: cmp.Or(raw.Outcome, abi.OutcomeContinue), Reason: raw.Reason, Message: raw.Message, conditions: raw.Conditions, removed: raw.RemoveConditions}
	out.omitHostStatus = raw.OmitHostStatus
	out.labels, out.annotations = raw.SetLabels, raw.SetAnnotations
	if len(out.labels)+len(out.annotations) > 0 && hasNull(data, "setLabels", "setAnnotations") {
		return Output{}, errors.New("a value in setLabels or setAnnotations is null; to remove one, patch the object")
	}
	if err := checkOutcome(out.Outcome); err != nil {
		return Output{}, err
	}
	if len(raw.Status) > 0 && utiljson.Unmarshal(raw.Status, &out.patch) != nil {
		return Output{}, errors.New("status is not a JSON object")
	}
	if slices.ContainsFunc(raw.Conditions, func(c abi.Condition) bool { return c.Type == "" }) {
		return Output{}, errors.New("a condition has no type")
	}
	return out, nil
}

// hasNull looks into the objects at some paths. encoding/json takes a null for an empty string.
func hasNull(data []byte, paths ...string) bool {
	for _, object := range gjson.GetManyBytes(data, paths...) {
		for _, value := range object.Map() {
			if value.Type == gjson.Null {
				return true
			}
		}
	}
	return false
}

// CheckMetadata refuses labels and annotations from a phase that may not set them, and those that only the host may set.
func (o Output) CheckMetadata(stage abi.Stage, isProvider bool) error {
	const rule = "only the provider's preflight phases may use setLabels and setAnnotations"
	keys := slices.AppendSeq(slices.Collect(maps.Keys(o.labels)), maps.Keys(o.annotations))
	slices.Sort(keys)
	switch {
	case len(keys) == 0:
		return nil
	case stage == abi.StageMutate:
		return errors.New(rule + "; change the object that the phase is given")
	case stage != abi.StagePreflight || !isProvider:
		return errors.New(rule + "; patch the object instead")
	}
	for _, key := range keys {
		if strings.HasPrefix(key, markPrefix) {
			return fmt.Errorf("it sets %.80q, and only the host may set a key that begins with %s", key, markPrefix)
		}
	}
	return nil
}

func checkOutcome(outcome abi.Outcome) error {
	if _, known := defaultReasons[outcome]; !known && outcome != abi.OutcomeContinue {
		return fmt.Errorf("outcome %.40q is not continue, wait, retry, stop or skip", outcome)
	}
	return nil
}

// ReviewOutput is what a phase of mutate, validate or convert gives besides its outcome.
type ReviewOutput struct {
	Warnings []string
	Fields   []abi.FieldError
	Patch    jsonpatch.Patch
	// Object is as the phase has left it, or nil if that is as it was.
	Object []byte
}

// maxCopied bounds what the copy operations of a patch add, since each can double the object.
const maxCopied = 3 << 20

// ParseReviewOutput reads what stagehost_run returned for an object in the stages mutate, validate and convert.
func ParseReviewOutput(stage abi.Stage, data, object []byte) (out Output, err error) {
	var raw abi.RunOutput
	if len(bytes.TrimSpace(data)) > 0 {
		if err := json.Unmarshal(data, &raw); err != nil {
			return Output{}, fmt.Errorf("it is not the JSON of docs/abi.md: %w", err)
		}
	}
	out = Output{Outcome: cmp.Or(raw.Outcome, abi.OutcomeContinue), Reason: raw.Reason, Message: raw.Message}
	out.Review = ReviewOutput{Warnings: raw.Warnings, Fields: raw.Fields}
	if stage == abi.StageMutate { // for CheckMetadata to refuse. A validate phase may well be a preflight phase too
		out.labels, out.annotations = raw.SetLabels, raw.SetAnnotations
	}
	isSet := func(value json.RawMessage) bool { return len(value) > 0 && string(value) != "null" }
	switch {
	case out.Outcome != abi.OutcomeContinue && out.Outcome != abi.OutcomeSkip:
		return out, checkOutcome(out.Outcome)
	case stage == abi.StageMutate && isSet(raw.Patch):
		out.Review.Patch, err = jsonpatch.DecodePatch(raw.Patch)
		if err != nil {
			return Output{}, fmt.Errorf("patch is not an RFC 6902 list: %w", err)
		}
		out.Review.Object, err = out.Review.Patch.ApplyWithOptions(object, &jsonpatch.ApplyOptions{AccumulatedCopySizeLimit: maxCopied})
		if err != nil {
			return Output{}, fmt.Errorf("patch does not apply: %w", err)
		}
		return out, checkUnchanged(object, out.Review.Object, "apiVersion", "kind", "metadata.namespace")
	case stage == abi.StageConvert && isSet(raw.Object):
		out.Review.Object = raw.Object
		return out, checkUnchanged(object, raw.Object, "kind", "metadata.namespace", "metadata.name", "metadata.uid")
	}
	return out, nil
}

func checkUnchanged(before, after []byte, paths ...string) error {
	for _, path := range paths {
		if gjson.GetBytes(before, path).Str != gjson.GetBytes(after, path).Str {
			return fmt.Errorf("it changes the object's %s", path)
		}
	}
	if !slices.Equal(marksOf(before), marksOf(after)) {
		return errors.New("it changes a label, an annotation or a finalizer that begins with " + markPrefix)
	}
	return nil
}

// markPrefix begins what only the host may put in an object's metadata.
const markPrefix = "stagehost.dev/"

func marksOf(object []byte) (marks []string) {
	gjson.GetBytes(object, "metadata").ForEach(func(field, values gjson.Result) bool {
		if field.Str != "labels" && field.Str != "annotations" && field.Str != "finalizers" {
			return true
		}
		values.ForEach(func(key, value gjson.Result) bool {
			if strings.HasPrefix(cmp.Or(key.Str, value.Str), markPrefix) {
				marks = append(marks, field.Str+" "+key.Str+" "+value.Str)
			}
			return true
		})
		return true
	})
	slices.Sort(marks)
	return marks
}
