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

// ShippedCRDs loads a module, and returns the JSON of each of its CRDs.
func (o Options) ShippedCRDs(ctx context.Context, wasm []byte) (crds [][]byte, _ error) {
	engine := o.engine()
	defer engine.Close()
	artifact, err := load(ctx, engine, wasm, v1alpha1.Limits{})
	if err != nil {
		return nil, err
	}
	for _, shipped := range artifact.CRDs {
		crds = append(crds, shipped.JSON)
	}
	return crds, nil
}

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
				"give the provider a spoke for each version but its own, which in Go is an sdk.Spoke in Convert"
			return fmt.Errorf(format, a, b, shipped.Kind)
		}
	}
	return nil
}
