package controller

import (
	"encoding/json"
	"sync/atomic"

	"github.com/go-logr/logr"
	"github.com/tidwall/gjson"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"

	"github.com/stagehost/stagehost/host/internal/kube"
)

// statusSchema drops from a status what the API server would, so that such fields do not cause a write in every
// pass. A nil one drops nothing.
type statusSchema struct {
	generation int64
	structural *structuralschema.Structural
	warned     atomic.Bool
}

func statusSchemaOf(crd *kube.Object, version string) *statusSchema {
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
	return &statusSchema{generation: crd.Generation, structural: structural}
}

func (s *statusSchema) generationOf() int64 {
	if s == nil {
		return 0
	}
	return s.generation
}

func (s *statusSchema) prune(status map[string]any, log logr.Logger) {
	if s == nil {
		return
	}
	dropped := pruning.PruneWithOptions(status, s.structural, false, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: !s.warned.Load()})
	if len(dropped) > 0 && !s.warned.Swap(true) {
		log.Info("The CRD's status has no place for some fields, so they are not stored; add them to its schema", "fields", dropped)
	}
}
