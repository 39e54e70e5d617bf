package plan

import (
	"encoding/json"
	"sync/atomic"

	"github.com/tidwall/gjson"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// StatusSchema drops from a status what the API server would, so that such fields do not cause a write in every
// pass. A nil one drops nothing.
type StatusSchema struct {
	generation int64
	structural *structuralschema.Structural
	hasDropped atomic.Bool
}

// StatusSchemaOf returns that of one version of a CRD, which may be nil.
func StatusSchemaOf(crd *kube.Object, version string) *StatusSchema {
	if crd == nil {
		return nil
	}
	raw := gjson.GetBytes(crd.Body, `spec.versions.#(name=="`+version+`").schema.openAPIV3Schema.properties.status`)
	var external apiextensionsv1.JSONSchemaProps
	var internal apiextensions.JSONSchemaProps
	if json.Unmarshal([]byte(raw.Raw), &external) != nil ||
		apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&external, &internal, nil) != nil {
		return nil
	}
	structural, err := structuralschema.NewStructural(&internal)
	if err != nil {
		return nil
	}
	return &StatusSchema{generation: crd.Generation, structural: structural}
}

func (s *StatusSchema) generationOf() int64 {
	if s == nil {
		return 0
	}
	return s.generation
}

// Prune changes a status in place. It names the fields only the first time that it drops any.
func (s *StatusSchema) Prune(status map[string]any) (dropped []string) {
	if s == nil {
		return nil
	}
	options := structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: !s.hasDropped.Load()}
	dropped = pruning.PruneWithOptions(status, s.structural, false, options)
	if len(dropped) > 0 {
		s.hasDropped.Store(true)
	}
	return dropped
}
