package record

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/stagehost/stagehost/api/abi"
	"github.com/stagehost/stagehost/host/internal/hostcall"
	"github.com/stagehost/stagehost/host/internal/operator/wire"
	"github.com/stagehost/stagehost/host/internal/sandbox"
)

// What a guest derives from a secret cannot be recognised. So once a pass may have met one, all that its guests put
// out is dropped, and whatever they may have written earlier is masked. A replay works those out again.

const (
	// Withheld stands in for a text. It is valid base64 too, so that a guest can decode it as a Secret's value.
	Withheld = "withheld"
	// minKnownSecret keeps a Secret's "true" or "admin" from being blotted out of other objects.
	minKnownSecret = 6

	annotationLastApplied = "kubectl.kubernetes.io/last-applied-configuration"
	annotationParent      = "stagehost.dev/parent"
	annotationApplied     = "stagehost.dev/applied"
)

var (
	credentialField = regexp.MustCompile(`(?i)(password|passwd|passphrase|token|secret|credentials?|(api|access|private|secret)[_-]?key|authorization)$`)
	// harmless are enumerations, short quantities and times, which a guest's types and logic depend on.
	harmless     = regexp.MustCompile(`^(|([A-Z][a-z]+){1,6}|\d{1,3}(\.\d)?[a-zA-Z%]{0,2}|\d{4}-\d\d-\d\dT[\d:.]+Z)$`)
	runtimeError = regexp.MustCompile(`panic: runtime error: [a-z ]+`)
	nameInTarget = regexp.MustCompile(`[ /][^ /,]+(,|$)`)

	harmlessHeaders = []string{"Content-Type", "Date", "Retry-After"}
	harmlessErrors  = []string{abi.ReasonNotFound, abi.ReasonNoKindMatch}
)

type fields = map[string]any

// redactor remembers the secrets that it has masked, to find them where they were copied.
type redactor struct {
	known []string
	// parent is the reconciled object, and patched has the texts that the pass patched into it.
	parent  identity
	patched map[string]bool
	// written has what the pass wrote or tried to, which may hold the same from an earlier pass.
	written map[identity]bool
}

// identity has no namespace, since a request may leave it out.
type identity struct{ kind, name string }

func identityOf(value any) (id identity) {
	object, _ := value.(fields)
	metadata, _ := object["metadata"].(fields)
	id.kind, _ = object["kind"].(string)
	id.name, _ = metadata["name"].(string)
	return id
}

// Redact takes out Secret data and credentials. If there are any, or the pass is known to have met some, it also
// takes out all that may derive from them.
func (r *Recording) Redact(metSecrets bool) {
	var x redactor
	r.eachInput(x.maskCredentials)
	r.Redacted = metSecrets || len(x.known) > 0
	for _, plugin := range r.Plugins {
		if r.Redacted || plugin.HandlesSecrets {
			plugin.StartUp.Random = nil // it seeds math/rand for every object
		}
	}
	if !r.Redacted {
		return
	}
	x.findWrites(r)
	r.Object, r.Verdict.Message = edit(r.Object, x.maskParent), maskMessage(r.Verdict.Message)
	if r.Request != nil {
		r.Request.OldObject = edit(r.Request.OldObject, x.maskParent)
	}
	for _, phase := range r.Phases {
		if r.Request != nil {
			phase.Object = nil // it is what earlier phases put out
		}
		phase.Object, phase.Verdict.Message = edit(phase.Object, x.maskParent), maskMessage(phase.Verdict.Message)
		phase.Output, phase.Logs = nil, nil
		phase.Readings = sandbox.Readings{Wall: phase.Readings.Wall, Monotonic: phase.Readings.Monotonic}
		for i := range phase.Calls {
			call := &phase.Calls[i]
			call.Request, call.Response = nil, edit(call.Response, func(response any) any { return x.maskResponse(call.Import, response) })
		}
	}
	x.scrub(r)
}

func (x *redactor) findWrites(r *Recording) {
	idAt := func(data []byte, kind, name string) identity {
		return identity{gjson.GetBytes(data, kind).Str, gjson.GetBytes(data, name).Str}
	}
	x.parent, x.patched, x.written = idAt(r.Object, "kind", "metadata.name"), map[string]bool{}, map[identity]bool{}
	notePatched := func(patch gjson.Result) {
		mapTexts("", patch.Value(), func(_, text string) string {
			x.patched[text] = true
			return text
		})
	}
	for _, phase := range r.Phases {
		notePatched(gjson.GetBytes(phase.Output, "{setLabels,setAnnotations}"))
		for _, call := range phase.Calls {
			switch id := idAt(call.Request, "kind", "name"); {
			case call.Import == abi.ImportKubeCreate:
				x.written[idAt(call.Request, "object.kind", "object.metadata.name")] = true
				x.written[idAt(call.Response, "result.kind", "result.metadata.name")] = true // the server may have named it
			case call.Import == abi.ImportKubePatch && id == x.parent:
				notePatched(gjson.GetBytes(call.Request, "patch"))
			case call.Import == abi.ImportKubePatch:
				x.written[id] = true
			case call.Import == wire.ImportWrite && idAt(call.Response, "result.body.kind", "result.body.metadata.name") == x.parent:
				had := ownTexts(gjson.ParseBytes(r.Object))
				for text := range ownTexts(gjson.GetBytes(call.Response, "result.body")) {
					x.patched[text] = x.patched[text] || !had[text]
				}
			}
		}
	}
}

// ownTexts returns those of an object's content and labels.
func ownTexts(object gjson.Result) map[string]bool {
	content, _ := object.Value().(fields)
	delete(content, "metadata")
	delete(content, "status")
	texts := map[string]bool{}
	mapTexts("", []any{content, object.Get("metadata.labels").Value()}, func(_, text string) string {
		texts[text] = true
		return text
	})
	return texts
}

// eachInput edits all that came into the pass from outside.
func (r *Recording) eachInput(change func(any) any) {
	copied := func(config *runtime.RawExtension) *runtime.RawExtension { // the original is in use
		if config == nil {
			return nil
		}
		return &runtime.RawExtension{Raw: edit(config.Raw, change)}
	}
	r.Object = edit(r.Object, change)
	if r.Request != nil {
		r.Request.OldObject = edit(r.Request.OldObject, change)
	}
	if r.Spec.Binding != nil {
		r.Spec.Binding = new(*r.Spec.Binding)
		r.Spec.Binding.Config = copied(r.Spec.Binding.Config)
	}
	for _, plugin := range r.Plugins {
		plugin.Config = copied(plugin.Config)
	}
	for _, phase := range r.Phases {
		phase.Object = edit(phase.Object, change)
		for i, call := range phase.Calls {
			phase.Calls[i].Response = edit(call.Response, change)
		}
	}
}

// edit keeps the very bytes of what it does not change, so that a guest is given them again.
func edit(data []byte, change func(any) any) []byte {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) != nil {
		return nil
	}
	before, _ := json.Marshal(value) // decoded JSON
	after, _ := json.Marshal(change(value))
	if bytes.Equal(before, after) {
		return data
	}
	return after
}

// mapTexts replaces each string, which it is given with the name of its field.
func mapTexts(field string, value any, replace func(field, text string) string) any {
	switch value := value.(type) {
	case string:
		return replace(field, value)
	case []any:
		for i, item := range value {
			value[i] = mapTexts(field, item, replace)
		}
	case fields:
		for key, item := range value {
			value[key] = mapTexts(key, item, replace)
		}
	}
	return value
}

func mask(value any) any {
	return mapTexts("", value, func(_, text string) string {
		if harmless.MatchString(text) {
			return text
		}
		return Withheld
	})
}

func (x *redactor) withhold(_, text string) string {
	if text == "" || text == Withheld {
		return text
	}
	x.known = append(x.known, text, base64.StdEncoding.EncodeToString([]byte(text)))
	if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
		x.known = append(x.known, strings.TrimSpace(string(decoded)))
	}
	return Withheld
}

// maskCredentials finds Secrets, and fields and variables that are named like credentials.
func (x *redactor) maskCredentials(value any) any {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			x.maskCredentials(item)
		}
	case fields:
		name, _ := value["name"].(string)
		for key, item := range value {
			_, isText := item.(string)
			isData := value["kind"] == "Secret" && (key == "data" || key == "stringData")
			if isData || isText && (credentialField.MatchString(key) || key == "value" && credentialField.MatchString(name)) {
				value[key] = mapTexts(key, item, x.withhold)
			} else {
				x.maskCredentials(item)
			}
		}
	}
	return value
}

func annotationsOf(object fields) fields {
	metadata, _ := object["metadata"].(fields)
	annotations, _ := metadata["annotations"].(fields)
	return annotations
}

func maskStatus(value any) any {
	if object, isObject := value.(fields); isObject {
		delete(annotationsOf(object), annotationLastApplied)
		if status, exists := object["status"]; exists {
			object["status"] = mask(status)
		}
	}
	return value
}

// maskParent leaves the spec and labels, since a replay is of little use without them. Annotations are where a
// plugin keeps checksums.
func (x *redactor) maskParent(value any) any {
	object, _ := value.(fields)
	maskUnlessMark(annotationsOf(object))
	return mapTexts("", maskStatus(value), func(field, text string) string {
		if !x.patched[text] || locates(field) || field == "name" && text == x.parent.name {
			return text
		}
		return mask(text).(string)
	})
}

// locates reports whether a field says of what kind an object is, or where.
func locates(field string) bool {
	return field == "apiVersion" || field == "kind" || field == "namespace"
}

func maskUnlessMark(values any) {
	mapTexts("", values, func(key, text string) string {
		if strings.HasPrefix(key, "stagehost.dev/") && key != annotationApplied { // that one is a hash of the content
			return text
		}
		return mask(text).(string)
	})
}

// maskObject leaves an object that no plugin is known to have written as it is. Of any other it leaves the shape,
// the name and the host's marks.
func maskObject(value any, written bool) {
	object, _ := value.(fields)
	annotations := annotationsOf(object)
	delete(annotations, annotationLastApplied)
	if !written && annotations[annotationParent] == nil && object["kind"] != "Secret" {
		return
	}
	metadata, _ := object["metadata"].(fields)
	maskUnlessMark(metadata["labels"])
	maskUnlessMark(annotations)
	for key, item := range object {
		if key != "apiVersion" && key != "kind" && key != "metadata" {
			object[key] = mask(item)
		}
	}
}

func (x *redactor) maskResponse(name string, value any) any {
	response, _ := value.(fields)
	if failure, failed := response["error"].(fields); failed {
		if reason, _ := failure["reason"].(string); !slices.Contains(harmlessErrors, reason) {
			mapTexts("", failure, func(field, text string) string {
				if field == "message" {
					return Withheld
				}
				return text
			})
		}
		return response
	}
	result, _ := response["result"].(fields)
	redaction := hostcall.Lookup(name).Redaction
	switch redaction {
	case hostcall.KeepAll:
	case hostcall.DropBytes:
		return fields{"error": abi.Error{Reason: "ServiceUnavailable", Message: "the recording withholds these bytes; --record-secrets keeps them"}}
	case hostcall.MaskHTTP:
		x.maskFetch(result)
	case hostcall.MaskOperator:
		x.maskOperatorResult(result)
	case hostcall.MaskChildren, hostcall.MaskObject:
		items, _ := result["items"].([]any)
		applied, _ := result["objects"].([]any)
		for _, object := range slices.Concat(items, applied, []any{result}) {
			id := identityOf(object)
			if id.kind == x.parent.kind {
				x.maskParent(object)
			}
			maskObject(object, id != x.parent && (redaction == hostcall.MaskObject || id.name != "" && x.written[id]))
		}
	default:
		response["result"] = mask(response["result"])
	}
	return response
}

// maskOperatorResult is for a [wire.ReadResult] or a [wire.Response].
func (x *redactor) maskOperatorResult(result fields) {
	items, _ := result["items"].([]any)
	unindexed, _ := result["unindexed"].([]any)
	body, isObject := result["body"].(fields)
	listed, isList := body["items"].([]any)
	switch {
	case isList:
		items = listed
	case isObject:
		items = []any{body}
	case result["body"] != nil:
		result["body"] = mask(result["body"])
	}
	for _, object := range slices.Concat(items, unindexed) {
		isParent := identityOf(object) == x.parent
		if isParent {
			x.maskParent(object)
		}
		maskObject(object, !isParent)
	}
}

func (x *redactor) maskFetch(result fields) {
	headers, _ := result["headers"].(fields)
	for name, values := range headers {
		if !slices.Contains(harmlessHeaders, name) {
			headers[name] = mask(values)
		}
	}
	encoded, _ := result["body"].(string)
	if body, _ := base64.StdEncoding.DecodeString(encoded); json.Valid(body) {
		result["body"] = edit(body, func(value any) any { return mask(x.maskCredentials(value)) })
	} else if len(body) > 0 {
		result["body"] = []byte(Withheld)
	}
}

// maskMessage keeps only the Go runtime's own words.
func maskMessage(message string) string {
	if message == "" {
		return ""
	}
	return strings.TrimSpace(runtimeError.FindString(message) + " (" + Withheld + ")")
}

// scrub blots the known secrets out of what was kept.
func (x *redactor) scrub(r *Recording) {
	var secrets []string
	for _, secret := range x.known {
		if len(secret) >= minKnownSecret {
			secrets = append(secrets, strings.ToLower(secret))
		}
	}
	blot := func(text string) string {
		if lower := strings.ToLower(text); slices.ContainsFunc(secrets, func(secret string) bool { return strings.Contains(lower, secret) }) {
			return Withheld
		}
		return text
	}
	r.eachInput(func(value any) any {
		return mapTexts("", value, func(field, text string) string {
			if locates(field) { // a service account's Secret holds the name of its namespace
				return text
			}
			return blot(text)
		})
	})
	// A guest names children after the object, so a replay has Withheld in just that part of their names.
	blotName := func(match string) string {
		name := strings.TrimSuffix(match[1:], ",")
		masked := name
		if blot(x.parent.name) == Withheld {
			masked = strings.ReplaceAll(name, x.parent.name, Withheld)
		}
		return match[:1] + blot(masked) + match[1+len(name):]
	}
	r.Verdict.Reason = blot(r.Verdict.Reason)
	for _, phase := range r.Phases {
		phase.Verdict.Reason = blot(phase.Verdict.Reason)
		for i, call := range phase.Calls {
			if call.Import == abi.ImportHTTPFetch || call.Import == abi.ImportTCPOpen {
				phase.Calls[i].Target = blot(call.Target)
			} else {
				phase.Calls[i].Target = nameInTarget.ReplaceAllStringFunc(call.Target, blotName)
			}
		}
	}
}
