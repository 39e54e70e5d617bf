package childset

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/stagehost/stagehost/host/internal/crd"
	"github.com/stagehost/stagehost/host/internal/crd/installer"
	"github.com/stagehost/stagehost/host/internal/kube"
)

// protectCRD changes the manifest of a child CRD so that its objects lose nothing: whatever they hold if the plugin's
// version is unproven, and otherwise if the plugin asks for that, or if the change has come with a rollout.
func (a *applier) protectCRD(ctx context.Context, item *Item, live *kube.Object) error {
	unproven := a.set.plugins.IsUnproven()
	cameWithRollout := a.request.Options.KeepStoredFields == nil && live.Annotations[annotationWidened] == "true"
	isAsked := a.request.Options.KeepStoredFields != nil && *a.request.Options.KeepStoredFields
	if !live.CRD.Established || !unproven && !cameWithRollout && !isAsked {
		return nil
	}
	var stored, next apiextensionsv1.CustomResourceDefinition
	whole, err := a.bodyOf(ctx, item.Ref, live)
	if err != nil {
		return err
	}
	if err := whole.Decode(&stored); err != nil {
		return err
	}
	if err := convertJSON(item.manifest.Object, &next); err != nil {
		return kube.Errorf(metav1.StatusReasonInvalid, "it is not a CustomResourceDefinition: %v", err)
	}
	// After a rollback, even a mere addition has to be taken away again.
	item.widened = unproven
	if crd.OnlyAdds(stored.Spec, next.Spec) {
		return nil
	}

	var safe crd.Spec
	if unproven {
		safe = crd.Widen(stored.Spec, next.Spec)
		a.notify(Notice{What: ProtectionKept, Child: item.Ref.ID()})
	} else {
		// A mistake in the CRD as it is applied must show now, though a wider one may not have it.
		if _, err := a.dryRun().send(ctx, item, applyBody{content: item.manifest.Object}); err != nil {
			return err
		}
		losses, err := installer.Losses(ctx, a.session, &stored, next.Spec, nil)
		if err != nil {
			return fmt.Errorf("looking at what its objects hold: %w", err)
		}
		if len(losses) == 0 {
			return nil
		}
		safe = crd.Keep(stored.Spec, next.Spec, losses)
		item.wouldLose, item.widened = strings.Join(installer.DescribeLosses(losses), "\n"), cameWithRollout
		if cameWithRollout {
			a.notify(Notice{What: FieldsKept, Child: item.Ref.ID(), Detail: strings.Join(installer.DescribeLosses(losses), "; ")})
		}
	}
	var spec map[string]any
	if err := convertJSON(safe, &spec); err != nil {
		return err
	}
	item.manifest.Object["spec"] = spec
	return nil
}

func convertJSON(from, into any) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return utiljson.Unmarshal(data, into)
}
