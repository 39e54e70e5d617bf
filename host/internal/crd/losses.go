package crd

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// Loss is what a change of a CRD would do to one field of its stored objects.
type Loss struct {
	// Field is such as spec.ports[*].name.
	Field string
	// Invalid is why the field would be refused. If it is empty, the field would be dropped.
	Invalid string
	// Objects is how many hold it, and Example the first by name.
	Objects int
	Example string

	path []string
}

func (l Loss) String() string {
	objects := fmt.Sprintf("%d objects, such as %s", l.Objects, l.Example)
	if l.Objects == 1 {
		objects = "1 object, " + l.Example
	}
	if l.Invalid == "" {
		return fmt.Sprintf("drop %s from %s", l.Field, objects)
	}
	return fmt.Sprintf("leave %s invalid in %s (%s)", l.Field, objects, l.Invalid)
}

// Check finds what a change of a CRD would lose. It takes one object at a time, so that none need be kept.
type Check struct {
	before *validator
	after  []*validator
	losses map[string]*Loss
}

// NewCheck returns the check of a change from stored to next. It must be given the objects in stored's storage
// version. inUse are the versions that a plugin reads and writes them through.
func NewCheck(stored *apiextensionsv1.CustomResourceDefinition, next Spec, inUse []string) (*Check, error) {
	storage := StorageVersion(stored.Spec)
	before, err := newValidator(schemaOf(find(stored.Spec.Versions, storage)))
	if err != nil {
		return nil, err
	}
	check := &Check{before: before, losses: map[string]*Loss{}}
	for _, v := range next.Versions {
		// A webhook makes other objects of them in other versions, and what those hold is its business.
		passesThrough := v.Storage || slices.Contains(inUse, v.Name) || slices.Contains(stored.Status.StoredVersions, v.Name)
		if v.Name != storage && (hasWebhook(next) || !passesThrough) {
			continue
		}
		after, err := newValidator(schemaOf(&v))
		if err != nil {
			return nil, fmt.Errorf("the schema of version %s: %w", v.Name, err)
		}
		check.after = append(check.after, after)
	}
	return check, nil
}

// Add looks at one object.
func (c *Check) Add(object map[string]any) {
	found := map[string]Loss{}
	for _, after := range c.after {
		kept := runtime.DeepCopyJSON(object)
		pruning.Prune(kept, after.structural, true)
		eachDropped(object, kept, nil, func(path []string) {
			field := fieldOf(path)
			found["drop "+field] = Loss{Field: field, path: slices.Clone(path)}
		})

		defaulting.PruneNonNullableNullsWithoutDefaults(kept, after.structural)
		defaulting.Default(kept, after.structural)
		invalid := after.validate(kept)
		if len(invalid) == 0 {
			continue
		}
		already := c.before.validate(object)
		for field, why := range invalid {
			if already[field] == "" {
				found["refuse "+field] = Loss{Field: field, Invalid: why}
			}
		}
	}
	c.count(object, found)
}

func fieldOf(path []string) string {
	return strings.ReplaceAll(strings.Join(path, "."), "."+anyItem, anyItem)
}

func (c *Check) count(object map[string]any, found map[string]Loss) {
	meta := unstructured.Unstructured{Object: object}
	name := strings.TrimPrefix(meta.GetNamespace()+"/"+meta.GetName(), "/")
	for key, loss := range found {
		sum := c.losses[key]
		if sum == nil || name < sum.Example {
			loss.Example = name
			if sum != nil {
				loss.Objects = sum.Objects
			}
			sum = &loss
			c.losses[key] = sum
		}
		sum.Objects++
	}
}

// Losses returns what has been found, the dropped fields first.
func (c *Check) Losses() (losses []Loss) {
	for _, key := range slices.Sorted(maps.Keys(c.losses)) {
		losses = append(losses, *c.losses[key])
	}
	return losses
}

// anyItem stands for the index in a list.
const anyItem = "[*]"

func eachDropped(whole, kept any, path []string, found func([]string)) {
	switch whole := whole.(type) {
	case map[string]any:
		keptFields, _ := kept.(map[string]any)
		for name, value := range whole {
			if keptValue, isKept := keptFields[name]; isKept {
				eachDropped(value, keptValue, append(path, name), found)
			} else if value != nil {
				found(append(path, name))
			}
		}
	case []any:
		keptItems, _ := kept.([]any)
		for i, item := range keptItems {
			eachDropped(whole[i], item, append(path, anyItem), found)
		}
	}
}

// validator judges objects as the API server does under one schema.
type validator struct {
	structural *structuralschema.Structural
	values     validation.SchemaValidator
	rules      *cel.Validator
}

func newValidator(external *schema) (*validator, error) {
	var internal apiextensions.JSONSchemaProps
	open := anything()
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(cmp.Or(external, &open), &internal, nil)
	if err != nil {
		return nil, err
	}
	structural, err := structuralschema.NewStructural(&internal)
	if err != nil {
		return nil, err
	}
	values, _, err := validation.NewSchemaValidator(&internal)
	if err != nil {
		return nil, err
	}
	return &validator{structural, values, cel.NewValidator(structural, true, celconfig.PerCallLimit)}, nil
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

// validate returns what is wrong with each field.
func (v *validator) validate(object map[string]any) map[string]string {
	failures := validation.ValidateCustomResource(nil, object, v.values)
	failures = append(failures, listtype.ValidateListSetsAndMaps(nil, v.structural, object)...)
	if len(failures) == 0 { // rules take the types for granted
		failures, _ = v.rules.Validate(context.Background(), nil, v.structural, object, nil, celconfig.RuntimeCELCostBudget)
	}
	invalid := map[string]string{}
	for _, failure := range failures {
		field := listIndex.ReplaceAllString(failure.Field, anyItem)
		if field == "" || field == "<nil>" {
			field = "the object"
		}
		// The value stays out of it, since whoever reads a Plugin may have no right to read the object.
		why := failure.Type.String()
		if _, detail, located := strings.Cut(failure.Detail, " in body "); located && !strings.Contains(detail, `"`) {
			why = detail
		} else if !located {
			why = cmp.Or(failure.Detail, why)
		}
		invalid[field] = why
	}
	return invalid
}

// Keep returns next, with room for what the stored objects would lose by it.
func Keep(stored, next Spec, losses []Loss) Spec {
	if slices.ContainsFunc(losses, func(loss Loss) bool { return loss.Invalid != "" }) {
		return Widen(stored, next)
	}
	kept := *next.DeepCopy()
	for i := range kept.Versions {
		if hasWebhook(next) && kept.Versions[i].Name != StorageVersion(stored) {
			continue
		}
		for _, loss := range losses {
			keepField(schemaOf(&kept.Versions[i]), loss.path)
		}
	}
	return kept
}

func keepField(s *schema, path []string) {
	if s == nil || len(path) == 0 {
		return
	}
	property, isDeclared := s.Properties[path[0]]
	switch {
	case path[0] == anyItem && itemsOf(*s) != nil:
		keepField(itemsOf(*s), path[1:])
	case valuesOf(*s) != nil:
		keepField(valuesOf(*s), path[1:])
	case isDeclared:
		keepField(&property, path[1:])
		s.Properties[path[0]] = property
	case s.Type == "object":
		setProperty(s, path[0], anything())
	default:
		s.XPreserveUnknownFields = new(true)
	}
}
