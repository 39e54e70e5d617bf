package preview

import (
	"context"
	"encoding/json"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/stagehost/stagehost/api/v1alpha1"
	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/plugin"
)

// CheckVersions refuses a module that ships a kind whose versions have different fields, with nothing to convert them. It
// loads the module only if there is such a kind among crds.
func (o Options) CheckVersions(ctx context.Context, wasm, crds []byte) error {
	all, _ := plugin.ParseCRDs(crds) // the host says what is wrong with them
	var artifact *plugin.Artifact
	engine := o.engine()
	defer engine.Close()
	for _, shipped := range all {
		var definition apiextensionsv1.CustomResourceDefinition
		if err := json.Unmarshal(shipped.JSON, &definition); err != nil {
			return err
		}
		a, b := crd.Unconverted(definition.Spec)
		if a == "" {
			continue
		}
		if artifact == nil {
			var err error
			artifact, err = load(ctx, engine, wasm, v1alpha1.Limits{})
			if err != nil {
				return fmt.Errorf("the module does not load: %w", err)
			}
		}
		if artifact.Converter(shipped.GroupKind) == nil {
			const format = "versions %s and %s of kind %s have different fields and nothing converts them, so a write in one would lose those of the other; " +
				"give the provider a Convert with an sdk.Spoke for each version but its own"
			return fmt.Errorf(format, a, b, shipped.Kind)
		}
	}
	return nil
}
