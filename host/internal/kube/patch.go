package kube

import (
	"cmp"
	"encoding/json"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/tidwall/gjson"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Patch is a merge patch or a JSON patch.
type Patch struct {
	Type        types.PatchType
	Data        []byte
	Subresource string
	// IfVersion makes the patch fail with Conflict unless the object has this resource version.
	IfVersion string
}

// AnswersWithObject is false for a subresource that may be of another kind.
func (p Patch) AnswersWithObject() bool { return p.Subresource == "" || p.Subresource == "status" }

// Precondition is the resource version that the patch is for, whoever asked for that. It is empty for any.
func (p Patch) Precondition() string {
	path := "metadata.resourceVersion"
	if p.Type == types.JSONPatchType {
		path = `#(path=="/metadata/resourceVersion").value`
	}
	return cmp.Or(p.IfVersion, gjson.GetBytes(p.Data, path).Str)
}

// ApplyTo returns an object's JSON as the patch would leave it.
func (p Patch) ApplyTo(object []byte) ([]byte, error) {
	if p.Type == types.MergePatchType {
		return jsonpatch.MergePatch(object, p.Data)
	}
	operations, err := jsonpatch.DecodePatch(p.Data)
	if err != nil {
		return nil, err
	}
	options := jsonpatch.NewApplyOptions()
	options.AccumulatedCopySizeLimit = 3 << 20 // the API server's own; copies can double an object each time
	return operations.ApplyWithOptions(object, options)
}

func (p Patch) body() ([]byte, error) {
	switch {
	case p.IfVersion == "":
		return p.Data, nil
	case p.Type == types.MergePatchType:
		return jsonpatch.MergeMergePatches(p.Data, fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, p.IfVersion))
	}
	var operations []json.RawMessage
	if err := json.Unmarshal(p.Data, &operations); err != nil {
		return nil, Errorf(metav1.StatusReasonBadRequest, "a JSON patch is a list of operations: %v", err)
	}
	return json.Marshal(append(operations, fmt.Appendf(nil, `{"op":"add","path":"/metadata/resourceVersion","value":%q}`, p.IfVersion)))
}
