package offline

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	crdvalidation "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	openapierrors "k8s.io/kube-openapi/pkg/validation/errors"
	"k8s.io/kube-openapi/pkg/validation/strfmt"
	"k8s.io/kube-openapi/pkg/validation/validate"
)

// FieldError is a mistake in one field of an object.
type FieldError struct {
	// Path is such as spec.ports[0].name.
	Path    string
	Message string
}

func (e *FieldError) Error() string { return e.Message }

type customSchema struct {
	structural *structuralschema.Structural
	validator  *validate.SchemaValidator
	// rules are compiled on first use. They are nil if there is none.
	rules func() *cel.Validator
}

// admit does to an object what a server does before it stores one. Strictly, it refuses fields that would be dropped.
// old is nil for a new object.
func (c *Cluster) admit(kind *Kind, old, object *unstructured.Unstructured, strictly bool) error {
	if err := kind.normalize(object, strictly); err != nil {
		return err
	}
	if err := kind.checkMetadata(object); err != nil {
		return err
	}
	switch {
	case kind.GroupVersionKind == crdKind:
		return c.establish(object)
	case kind.schema == nil:
		return nil
	}
	if err := kind.schema.checkFields(object); err != nil {
		return err
	}
	return kind.schema.checkRules(old, object)
}

// normalize prunes and defaults.
func (k *Kind) normalize(object *unstructured.Unstructured, strictly bool) error {
	switch {
	case k.GroupKind() == schema.GroupKind{Kind: "Secret"}:
		return foldStringData(object)
	case k.schema == nil:
		return nil
	}
	dropped := pruning.PruneWithOptions(object.Object, k.schema.structural, true, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: strictly})
	// A status that was read from a cluster may be another version's.
	if i := slices.IndexFunc(dropped, func(path string) bool { return !strings.HasPrefix(path, "status") }); i >= 0 {
		return &FieldError{dropped[i], fmt.Sprintf("a %s has no field %s; if the field is new, stagehost build puts it in the CRD", k.Kind, dropped[i])}
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(object.Object, k.schema.structural)
	defaulting.Default(object.Object, k.schema.structural)
	return nil
}

func (s *customSchema) checkFields(object *unstructured.Unstructured) error {
	failures := s.validator.Validate(object.Object).Errors
	if len(failures) == 0 {
		return nil
	}
	first := slices.MinFunc(failures, func(a, b error) int { return strings.Compare(a.Error(), b.Error()) })
	failure := &FieldError{Message: strings.TrimPrefix(strings.Replace(first.Error(), " in body", "", 1), ".")}
	if located, ok := errors.AsType[*openapierrors.Validation](first); ok {
		failure.Path = strings.TrimPrefix(located.Name, ".")
	}
	return failure
}

func (s *customSchema) checkRules(old, object *unstructured.Unstructured) error {
	var before any
	if old != nil {
		before = old.Object
	}
	failures, _ := s.rules().Validate(context.Background(), nil, s.structural, object.Object, before, celconfig.RuntimeCELCostBudget)
	return firstOf(failures)
}

func firstOf(failures field.ErrorList) error {
	if len(failures) == 0 {
		return nil
	}
	first := slices.MinFunc(failures, func(a, b *field.Error) int { return strings.Compare(a.Error(), b.Error()) })
	return &FieldError{Path: first.Field, Message: strings.TrimPrefix(first.Error(), "<nil>: ")}
}

func foldStringData(secret *unstructured.Unstructured) error {
	texts, _, err := unstructured.NestedNullCoercingStringMap(secret.Object, "stringData")
	if err != nil {
		return &FieldError{"stringData", "stringData must map strings to strings"}
	}
	for key, text := range texts {
		if secret.Object["data"] == nil {
			secret.Object["data"] = map[string]any{}
		}
		if unstructured.SetNestedField(secret.Object, base64.StdEncoding.EncodeToString([]byte(text)), "data", key) != nil {
			return &FieldError{"data", "data must map strings to strings"}
		}
	}
	delete(secret.Object, "stringData")
	return nil
}

// checkWrittenCRD is the API server's own check, and passes any other kind.
func checkWrittenCRD(object *unstructured.Unstructured) error {
	if object.GroupVersionKind() != crdKind {
		return nil
	}
	var written apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &written); err != nil {
		return err
	}
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(&written)
	var internal apiextensions.CustomResourceDefinition
	if err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(&written, &internal, nil); err != nil {
		return err
	}
	return firstOf(crdvalidation.ValidateCustomResourceDefinition(context.Background(), &internal))
}

// establish serves a CRD's kinds at once.
func (c *Cluster) establish(object *unstructured.Unstructured) error {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd); err != nil {
		return err
	}
	for i, version := range crd.Spec.Versions {
		kind := &Kind{
			GroupVersionKind: schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind},
			Plural:           crd.Spec.Names.Plural, Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
			HasStatus: version.Subresources != nil && version.Subresources.Status != nil,
		}
		if version.Schema != nil && version.Schema.OpenAPIV3Schema != nil {
			var internal apiextensions.JSONSchemaProps
			err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.Schema.OpenAPIV3Schema, &internal, nil)
			var structural *structuralschema.Structural
			if err == nil {
				structural, err = structuralschema.NewStructural(&internal)
			}
			if err != nil {
				return &FieldError{fmt.Sprintf("spec.versions[%d].schema", i), fmt.Sprintf("the schema of version %s: %v", version.Name, err)}
			}
			kind.schema = &customSchema{
				structural: structural,
				validator:  validate.NewSchemaValidator(structural.ToKubeOpenAPI(), nil, "", strfmt.Default),
				rules:      sync.OnceValue(func() *cel.Validator { return cel.NewValidator(structural, true, celconfig.PerCallLimit) }),
			}
		}
		c.kinds[kind.GroupVersionKind] = kind
	}
	holds := func(conditionType string) any { return map[string]any{"type": conditionType, "status": "True"} }
	object.Object["status"] = map[string]any{"conditions": []any{holds("NamesAccepted"), holds("Established")}}
	return nil
}
